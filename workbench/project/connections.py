"""Edits to one connection of `wanaku.yaml`."""

from typing import Any

from gateway.config import Config
from gateway.config.connections import CONNECTION_TYPES
from gateway.config.file import CONFIG_NAME
from gateway.model.errors import Error, UnknownName, suggest
from workbench.project import presets
from workbench.project.configfile import Change, ConfigFile, update
from workbench.project.evaluators import listed_evaluators


def users_of(config: Config, engine: str, name: str) -> list[str]:
    """The evaluators that ask it."""
    return [
        each.name
        for each in config.evaluators or ()
        if (each.engine.type, getattr(each.engine, "connection", None)) == (engine, name)
    ]


def entry_of(data: dict[str, Any], engine: str, name: str) -> dict[str, Any]:
    """As the file has it."""
    entries: dict[str, dict[str, Any]] = {each["name"]: each for each in data.get(_section(engine)) or []}
    if name not in entries:
        raise UnknownName(f"There is no connection named '{name}'.{suggest(str(name), entries)}")
    return entries[name]


def put(file: ConfigFile, engine: str, name: str, preset: str | None, keys: dict[str, Any]) -> None:
    section = _section(engine)
    if preset and engine != "llm":
        raise Error("A preset is for the engine 'llm'. Leave out one of the two.")
    if preset or (engine == "llm" and not keys.get("url") and name in presets.PRESETS):
        keys = presets.expanded(preset or name, keys)

    def change(data: dict[str, Any]) -> None:
        entries = {entry["name"]: entry for entry in data.get(section) or []}
        data[section] = list((entries | {name: {"name": name, **keys}}).values())

    _refuse_secrets(file, change, engine, name)
    file.edit(change, f"Set the connection {name}")


def edit(file: ConfigFile, engine: str, name: str, keys: dict[str, Any]) -> None:
    new_name = keys.get("name", name)

    def change(data: dict[str, Any]) -> None:
        update(entry_of(data, engine, name), keys)
        if new_name != name and (users := users_of(file.read(), engine, name)):
            for evaluator in listed_evaluators(data):
                if evaluator["name"] in users:
                    evaluator["engine"]["connection"] = new_name

    _refuse_secrets(file, change, engine, new_name, among=set(keys))
    file.edit(change, f"Change the connection {name}")


def remove(file: ConfigFile, engine: str, name: str) -> None:
    def change(data: dict[str, Any]) -> None:
        entry = entry_of(data, engine, name)
        if users := users_of(file.read(), engine, name):
            raise Error(
                f"'{name}' is the connection of {' and '.join(users)}. Choose another one there first."
            )
        data[_section(engine)].remove(entry)

    file.edit(change, f"Remove the connection {name}")


def _section(engine: str) -> str:
    if engine not in CONNECTION_TYPES:
        raise Error(f"'{engine}' is not an engine with connections.{suggest(engine, CONNECTION_TYPES)}")
    return CONNECTION_TYPES[engine].section


def _refuse_secrets(
    file: ConfigFile, change: Change, engine: str, name: str, among: set[str] | None = None
) -> None:
    for place in file.changed(change).connections.for_engine(engine)[name].literal_secrets:
        if among is None or place[0] in among:
            raise Error(
                f"{CONFIG_NAME} goes into git. Put the {place[-1]} in a variable and pass 'env:ITS_NAME'."
            )
