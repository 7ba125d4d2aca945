"""Adding and removing the servers and callers of `workbench.toml`, with its comments kept."""

import re
from collections.abc import Sequence
from typing import Any

from gateway import environment
from gateway.config import Settings
from gateway.config.callers import read_keys
from gateway.config.section import parse
from gateway.config.settings import SETTINGS_NAME, VERSION
from gateway.model.errors import Error, suggest
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.redaction import Redactor
from gateway.service.declared import declared_forwards
from workbench.agents.merging import merged_toml
from workbench.launch.attach import command_parts
from workbench.project.files import ProjectFiles

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_REFERENCE = re.compile(r"[^\s?&]*\$\{\w+\}|\w+=env:\w+")


def attach(
    project: ProjectFiles,
    name: str,
    server: str,
    *,
    namespace: str = DEFAULT_NAMESPACE,
    token_variable: str | None = None,
) -> None:
    """`server` is a URL or a command line. A URL is sent the bearer token in `token_variable`."""
    if not _NAME.fullmatch(name):
        raise Error("A server's name is 1 to 64 letters, digits and '_.-', and starts with no sign.")
    server = server.strip()
    if Redactor.for_config(project.config).spans(_REFERENCE.sub("", server)):
        raise Error(
            f"This seems to hold a secret, and {SETTINGS_NAME} goes into git. Put it in a variable, and "
            "write ${VARIABLE} in a URL, or NAME=env:VARIABLE before a command."
        )
    table: dict[str, Any]
    if re.match(r"\S*://|[\w.-]+:\d+(/\S*)?$", server):
        table = {"url": server}
        if token_variable:
            table["headers"] = {"Authorization": f"Bearer ${{{_variable(token_variable)}}}"}
    elif token_variable:
        raise Error("A token is for a URL. Give a command its keys as NAME=env:VARIABLE before it.")
    else:
        env, (command, *args) = command_parts(server)
        table = {"command": command} | {key: each for key, each in (("args", args), ("env", env)) if each}
    table |= {} if namespace == DEFAULT_NAMESPACE else {"namespace": namespace}
    settings = project.settings
    if name in settings.servers:
        raise Error(f"There is a server named '{name}' already. Choose another name.")
    servers = settings.servers | parse(Settings, {"servers": {name: table}}).servers
    declared_forwards(project.config, settings.model_copy(update={"servers": servers}), project.root)
    _set(project, "servers", name, table)


def detach(project: ProjectFiles, name: str) -> None:
    if name not in (servers := project.settings.servers):
        raise Error(f"{SETTINGS_NAME} has no server named '{name}'.{suggest(name, servers)}")
    _set(project, "servers", name, None)


def add_caller(
    project: ProjectFiles,
    name: str,
    key_variable: str,
    *,
    roles: Sequence[str] = (),
    namespaces: Sequence[str] = (),
) -> None:
    """The variable must hold its key already, or no gateway would start. By default, every namespace."""
    if name in (callers := project.settings.callers):
        raise Error(f"There is a caller named '{name}' already. Choose another name.")
    lists = {key: list(each) for key, each in (("roles", roles), ("namespaces", namespaces)) if each}
    table = {"key": f"env:{_variable(key_variable)}", **lists}
    usable = {
        other: each
        for other, each in callers.items()
        if environment.referenced_value(environment.referenced_name(each.key) or "")
    }
    read_keys(usable | parse(Settings, {"callers": {name: table}}).callers, SETTINGS_NAME)
    _set(project, "callers", name, table)


def remove_caller(project: ProjectFiles, name: str) -> None:
    if name not in (callers := project.settings.callers):
        raise Error(f"{SETTINGS_NAME} has no caller named '{name}'.{suggest(name, callers)}")
    _set(project, "callers", name, None)


def _variable(name: str) -> str:
    """The error does not repeat the name, which may be the key itself."""
    if not (_VARIABLE.fullmatch(name) and environment.referenced_value(name)):
        raise Error(
            "No variable of that name is set here. Give the name of the variable, and not the key. "
            "In a notebook, set it with os.environ."
        )
    return name


def _set(project: ProjectFiles, section: str, name: str, table: dict[str, Any] | None) -> None:
    path = project.root / SETTINGS_NAME
    with project.history.step(f"{'Add' if table else 'Remove'} the {section[:-1]} {name}"):
        try:
            after, _ = merged_toml(path.read_bytes() if path.exists() else b"", {(section, name): table})
        except ValueError as error:
            raise Error(f"Edit {SETTINGS_NAME} by hand, since {error}.") from None
        # A gateway takes an empty file for one that is still being saved.
        project.history.write(path, after if after.strip() else b"version = %d\n" % VERSION)
