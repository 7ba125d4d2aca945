"""Triggers and engines, as a form."""

from itertools import count
from typing import Any, ClassVar

from gateway.config import EvaluatorDefinition
from gateway.config.yamltext import read_yaml
from gateway.model.request import TRIGGER_METHODS
from workbench import yamledit
from workbench.studio import field_text
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.panels.connections import ConnectionsPanel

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
_MODELS = ("llm", "typesafe-system-one")
_READERS = {"opa": "opa-allow", "provenance": "decision"}
"""The bundled action that understands an engine's result."""
_LABELS = {
    "name": "Name",
    "trigger.method": "Method",
    "trigger.namespace": "Namespace",
    "trigger.tools": "Tools",
    "trigger.roles": "Caller's roles",
    "trigger.labels": "Server's labels",
    "trigger.stage": "It judges",
    "engine.connection": "Connection",
    "engine.decision_path": "Decision path",
    "engine.known": "Known destinations",
    "engine.trusted_fields": "Trusted fields",
    "engine.destination_fields": "Destination arguments",
    "engine.text_fields": "Text arguments",
    "engine.asked_by": "Words that ask for a tool",
    "engine.harmless_tools": "Harmless tools",
}
_PLACE = r"^(?:evaluators\.)+\d+"
_NEXT = 'set "When it lets a request pass" to the next evaluator'


class EvaluatorPanel(Panel):
    name = "evaluator"
    wording: ClassVar = {
        **{
            rf"{_PLACE}\.{key}\b[^:]*: (?:evaluator '[^']*': )?": f"{label}: "
            for key, label in _LABELS.items()
        },
        rf"{_PLACE}[\w.]*: (?:evaluator '[^']*': )?": "",
        r"give ('[^']*') the key `on_pass: next`": rf"choose \1 and {_NEXT}",
        r"Move it above ('[^']*'), or to run both, give that one `on_pass: next`": (
            rf"It must stand above \1. Or, to run both, choose that one and {_NEXT}"
        ),
        r"Give it `method: tools/call` and no `stage`": (
            'Set Method to tools/call, and "It judges" to the request'
        ),
        r"only `method: tools/call` has a tool to show\. Remove `tool`": (
            'Only tools/call has a tool to show. Set "Shown of the tool" to its name only'
        ),
        r"Omit it to cover them all": "Leave it empty to cover them all",
        r"in both destination_fields and text_fields": "in both Destination arguments and Text arguments",
    }
    steps: ClassVar = {
        "rename": "Rename {name} to {to}",
        "set_engine": "Change the engine of {name}",
        "connect": "Add a connection for {name}",
        "add": "Add an evaluator",
        "update": "Change the {key} of {name}",
        "move": "Move {name}",
        "delete": "Delete the evaluator {name}",
    }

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
        evaluator = self.workspace.evaluator
        return {
            "listed": listed,
            "chosen": evaluator and self._chosen(evaluator.definition),
            "methods": TRIGGER_METHODS,
            "engines": list(_NEW_ENGINES),
            "actions": list(self.files.actions),
        }

    def _chosen(self, definition: EvaluatorDefinition) -> dict[str, Any]:
        data, action = definition.dump(), self.files.action_of(definition.name)
        keys = data | data["trigger"] | data["engine"]
        plain = ("name", "method", "namespace", "stage", "on_pass", "history", "conversation")
        of_engine = ("type", "connection", "operation", "decision_path", "state")
        reader = _READERS.get(definition.engine.type)
        others = (name for name in self.files.evaluators if action.folder and name != definition.name)
        return {
            **{key: keys.get(key) for key in (*plain, *of_engine)},
            **{key: field_text.as_line(key, keys.get(key)) for key in field_text.KEYS},
            "action": action.name,
            "shared_with": [name for name in others if self.files.action_of(name).folder == action.folder],
            "better_action": reader if action.bundled and action.name != reader else None,
            "usual_history": None if self.files.settings.target == "wanaku" else self.files.settings.history,
        }

    @command
    def choose(self, name: str) -> None:
        self.workspace.evaluator_name = self.project.evaluators[name].name

    @edit_command
    def update(self, name: str, key: str, value: str) -> None:
        self.project.evaluators[name].update(
            **{key: field_text.from_line(key, value) if key in field_text.KEYS else value.strip() or None}
        )

    @edit_command
    def rename(self, name: str, to: str) -> None:
        evaluator, renames = self.project.evaluators[name], self.workspace.renames
        renames.follow()  # It must know the file as it is just before.
        if (to := to.strip()) not in self.project.evaluators:
            renames.clear(to)
        evaluator.name = to
        self.workspace.evaluator_name = to

    @edit_command
    def set_engine(self, name: str, engine: str, connection: str | None = None) -> None:
        """The replaced engine is kept, with its prompt, for when it is chosen again."""
        evaluator, drafts = self.project.evaluators[name], self.workspace.drafts
        was = evaluator.engine
        drafts.put(f"engine {was['type']} {name}", yamledit.dump(was))
        if was["type"] in _MODELS:
            drafts.put(f"history {name}", evaluator.history)
        kept = drafts.get(f"engine {engine} {name}")
        wanted = read_yaml(kept).data if kept else {"type": engine, **_NEW_ENGINES[engine]}
        if names := list(self.project.config.connections.for_engine(engine)):
            last = wanted.get("connection")
            wanted["connection"] = connection or (last if last in names else names[0])
        if evaluator.method != "tools/call":
            wanted.pop("tool", None)
        evaluator.update(engine=wanted, history=drafts.get(f"history {name}") if engine in _MODELS else None)

    @edit_command
    def connect(self, name: str, engine: str, fields: dict[str, str]) -> None:
        """Add a connection, and give it to the evaluator."""
        self.set_engine(name, engine, self.other(ConnectionsPanel).add(engine, fields))

    @edit_command
    def add(self) -> None:
        """It starts in a namespace of its own, so that it takes no call from another evaluator."""
        evaluators = self.project.evaluators
        taken = {*evaluators, *self.project.actions, *(each.namespace for each in evaluators.values())}
        names = (name for number in count(1) if (name := f"gate-{number}") not in taken)
        # A deleted evaluator's drafts stay under its name, for when the deletion is undone.
        name = next(name for name in names if not self.workspace.renames.has_drafts(name))
        engine = None
        if connection := next(iter(self.project.config.connections.llm), None):
            engine = {"type": "llm", "connection": connection, **_NEW_ENGINES["llm"]}
        evaluators.put(name, action="safety-review", engine=engine, namespace=name if evaluators else None)
        self.workspace.evaluator_name = name

    @edit_command
    def move(self, name: str, by: int) -> None:
        self.project.evaluators.move(name, max(self.project.evaluators.position(name) + by, 0))

    @edit_command
    def delete(self, name: str) -> str:
        del self.project.evaluators[name]
        return name
