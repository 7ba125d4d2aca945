"""Triggers, engines and connections, as a form."""

from contextlib import suppress
from itertools import count
from typing import Any

from gateway import environment
from gateway.config.connections import CONNECTION_TYPES
from gateway.config.yamltext import read_yaml
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import as_value
from gateway.model.request import TRIGGER_METHODS
from workbench import yamledit
from workbench.project.presets import PRESETS
from workbench.replies.stand_in import is_stand_in
from workbench.studio.panels.base import Panel, command, edit_command, view

_NEW_ENGINES: dict[str, dict[str, Any]] = {
    "llm": {
        "operation": "classify",
        "prompt": "Classify this tool call as green, yellow or red.\n"
        'Answer with bare JSON: {"level": "...", "reason": "one short sentence"}\n',
    },
    "typesafe-system-one": {"noul": {"id": "harmful", "instructions": "This call risks lasting harm."}},
    "opa": {"decision_path": "gate/tool_call/decision"},
    "passthrough": {},
    "provenance": {},
}
_COLLECTIONS = ("tools", "roles", "labels", "known")


class EvaluatorPanel(Panel):
    name = "evaluator"

    @view("evaluator")
    def state(self) -> dict[str, Any]:
        definitions = self.files.config.evaluators or ()
        listed = [
            {
                "name": each.name,
                "when": self.files.evaluators[each.name].when,
                "on_pass": each.on_pass,
                "engine": each.engine.type,
                "hidden_by": next(
                    (earlier.name for earlier in definitions[:position] if earlier.hides(each)),
                    None,
                ),
            }
            for position, each in enumerate(definitions)
        ]
        chosen = None
        if evaluator := self.workspace.evaluator:
            keys = ("type", "connection", "operation", "decision_path", "state")
            chosen = {key: evaluator.engine.get(key) for key in keys} | {
                "name": evaluator.name,
                "method": evaluator.method,
                "namespace": evaluator.namespace,
                "action": self.files.action_of(evaluator.name).name,
                "stage": evaluator.stage,
                "on_pass": evaluator.on_pass,
                **{key: _as_line(getattr(evaluator, key)) for key in _COLLECTIONS},
            }
        return {
            "listed": listed,
            "chosen": chosen,
            "methods": TRIGGER_METHODS,
            "engines": list(_NEW_ENGINES),
            "connections": self._connections(),
            "presets": {
                name: {
                    "label": each.label,
                    "url": each.url,
                    "model": each.example_model,
                    "variable": each.variable,
                }
                for name, each in PRESETS.items()
            },
            "actions": list(self.files.actions),
        }

    def _connections(self) -> dict[str, list[dict[str, str]]]:
        """The connections of each engine, described without a URL's path or a key."""
        known = self.files.config.connections
        return {
            engine: [
                {
                    "name": name,
                    "about": "The stand-in: not a model, it only matches words."
                    if is_stand_in(connection)
                    else f"{getattr(connection, 'model', 'OPA')} at {connection.origin}",
                }
                for name, connection in known.for_engine(engine).items()
            ]
            for engine in CONNECTION_TYPES
        }

    @command
    def choose(self, name: str) -> None:
        self.workspace.evaluator_name = self.project.evaluators[name].name

    @edit_command
    def update(self, name: str, key: str, value: str) -> None:
        self.project.evaluators[name].update(
            **{key: _from_line(key, value) if key in _COLLECTIONS else value.strip() or None}
        )

    @edit_command
    def rename(self, name: str, to: str) -> None:
        self.project.evaluators[name].name = to = to.strip()
        self.documents.rename(name, to)
        for engine in _NEW_ENGINES:
            if kept := self.workspace.drafts.get(f"engine {engine} {name}"):
                self.workspace.drafts.put(f"engine {engine} {to}", kept)
        self.workspace.evaluator_name = to

    @edit_command
    def set_engine(self, name: str, engine: str, connection: str | None = None) -> None:
        """The replaced engine is kept, with its prompt, for when it is chosen again."""
        evaluator, drafts = self.project.evaluators[name], self.workspace.drafts
        drafts.put(f"engine {evaluator.engine['type']} {name}", yamledit.dump(evaluator.engine))
        kept = drafts.get(f"engine {engine} {name}")
        wanted = read_yaml(kept).data if kept else {"type": engine, **_NEW_ENGINES[engine]}
        if names := [each["name"] for each in self._connections().get(engine, ())]:
            last = wanted.get("connection")
            wanted["connection"] = connection or (last if last in names else names[0])
        evaluator.engine = wanted

    @edit_command
    def connect(self, name: str, engine: str, fields: dict[str, str]) -> None:
        """Add a connection, and give it to the evaluator."""
        given = {key: value.strip() for key, value in fields.items() if value.strip()}
        connection = given.pop("name", "")
        if any(each["name"] == connection for each in self._connections()[engine]):
            raise Error(f"There is a connection named '{connection}' already. Choose another name.")
        written = given.pop("variable", "")
        if variable := written if (named := environment.referenced_name(written)) is None else named:
            is_set = environment.referenced_value(variable) is not None
            if not variable.isidentifier() or not (variable.isupper() or is_set):
                raise Error("Give the name of the variable that holds the key, such as OPENAI_API_KEY.")
            given["token" if engine == "opa" else "api_key"] = f"env:{variable}"
        self.project.connect(connection, engine=engine, **given)
        self.disk.look_again()
        self.set_engine(name, engine, connection)

    @edit_command
    def add(self) -> None:
        """It starts in a namespace of its own, so that it takes no call from another evaluator."""
        evaluators = self.project.evaluators
        name = next(name for number in count(1) if (name := f"gate-{number}") not in evaluators)
        evaluators.put(name, action="safety-review", namespace=name if evaluators else None)
        if self.project.config.connections.llm:
            self.set_engine(name, "llm")
        self.workspace.evaluator_name = name

    @edit_command
    def move(self, name: str, by: int) -> None:
        self.project.evaluators.move(name, max(self.project.evaluators.position(name) + by, 0))

    @edit_command
    def delete(self, name: str) -> str:
        """Returns where the file is kept as it was."""
        place = self.workspace.drafts.set_aside(
            self.project.file.path.name, self.project.config.document.text
        )
        del self.project.evaluators[name]
        return place


def _as_line(value: list[str] | dict[str, str] | None) -> str:
    """With commas between the items, or as JSON if that would not read back the same."""
    if value is None:
        return ""
    is_labels = isinstance(value, dict)
    line = ", ".join(map("=".join, value.items()) if isinstance(value, dict) else value)
    with suppress(Error):
        if _from_line("labels" if is_labels else "tools", line) == value:
            return line
    return jsontext.dumps(value)


def _from_line(key: str, line: str) -> Any:
    if isinstance(value := as_value(line.strip()), list | dict):
        return value
    items = [each.strip() for each in line.split(",") if each.strip()]
    if key != "labels":
        return items or None
    pairs = [each.partition("=") for each in items]
    labels = {name.strip(): text.strip() for name, sign, text in pairs if sign}
    if len(labels) != len(pairs):
        raise Error("Write each label once, as KEY=VALUE, with commas between them.")
    return labels or None
