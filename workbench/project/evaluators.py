"""Live views of the evaluators in `wanaku.yaml`. A setter validates, then edits the file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, Generic, Self, TypeVar, overload

from gateway.config import EvaluatorDefinition
from gateway.config.evaluators import ENGINE_TYPES, Trigger
from gateway.config.section import parse
from gateway.config.yamltext import read_yaml
from gateway.model.errors import Error, UnknownName, suggest
from workbench.project.actions import Action, Actions
from workbench.project.configfile import Change, ConfigFile, update

T = TypeVar("T")

_TRIGGER_KEYS = ("method", "namespace", "tools", "roles", "labels", "stage")
_OWN_KEYS = ("history", "conversation", "on_pass")
_BUILT_ON = frozenset({"engine", "prompt", "result_schema", "known", "tool", "tools", "roles", "labels"})
"""What a program reads in order to assign more of the same. A stale read of one would lose an edit."""


def listed_evaluators(data: dict[str, Any]) -> list[dict[str, Any]]:
    holder = data["evaluators"] if isinstance(data.get("evaluators"), dict) else data
    listed: list[dict[str, Any]] = holder.get("evaluators") or []
    holder["evaluators"] = listed
    return listed


class _Key(Generic[T]):
    """One key of the evaluator, or of its `engine` or `trigger`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, view: None, owner: type) -> Self: ...
    @overload
    def __get__(self, view: "EvaluatorView", owner: type) -> T: ...
    def __get__(self, view: "EvaluatorView | None", owner: type) -> Any:
        if view is None:
            return self
        return view.read(self._name)

    def __set__(self, view: "EvaluatorView", value: T) -> None:
        view.update(**{self._name: value})


class EvaluatorView:
    # A misspelled attribute must fail, not quietly edit nothing.
    __slots__ = ("_evaluators", "_name")

    method = _Key[str]()
    namespace = _Key[str | None]()
    tools = _Key[list[str] | None]()
    roles = _Key[list[str] | None]()
    labels = _Key[dict[str, str] | None]()
    stage = _Key[str | None]()
    on_pass = _Key[str | None]()
    history = _Key[str | None]()
    conversation = _Key[str | None]()
    prompt = _Key[str | None]()
    result_schema = _Key[dict[str, Any] | str | None]()
    """Takes a dict, or JSON or YAML text."""
    operation = _Key[str | None]()
    connection = _Key[str | None]()
    decision_path = _Key[str | None]()
    known = _Key[list[str] | None]()
    tool = _Key[list[str] | None]()
    """What the model is shown of the called tool: "description", "annotations" or both."""

    def __init__(self, evaluators: "Evaluators", name: str) -> None:
        self._evaluators = evaluators
        self._name = name

    @property
    def definition(self) -> EvaluatorDefinition:
        return self._evaluators.definition(self._name)

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self.update(name=name)

    @property
    def engine(self) -> dict[str, Any]:
        """A copy. Assign a whole dict, such as `{"type": "passthrough"}`, to change the engine."""
        for key in _BUILT_ON & self.definition.engine.dump().keys():
            self.read(key)
        engine: dict[str, Any] = self.read("engine")
        return engine

    @engine.setter
    def engine(self, engine: Mapping[str, Any]) -> None:
        self.update(engine=engine)

    @property
    def action(self) -> Action:
        """Takes an Action, the name of one, or the path of a component."""
        return self._evaluators.actions.at(self.definition.processor.path)

    @action.setter
    def action(self, action: Action | str | PurePath) -> None:
        self.update(action=action)

    @property
    def when(self) -> str:
        """Its trigger, in words."""
        trigger = self.definition.trigger
        pairs = [f"{key}={value}" for key, value in (trigger.labels or {}).items()]
        parts = {
            "of": trigger.tools,
            "in": trigger.namespace and [trigger.namespace],
            "by": trigger.roles,
            "labelled": pairs,
        }
        narrowed = "".join(f" {word} {', '.join(names)}" for word, names in parts.items() if names)
        return f"{'results of ' if trigger.stage else ''}{trigger.method}{narrowed}"

    def update(self, **values: Any) -> None:
        """Set several attributes in one edit."""
        file, name = self._evaluators.file, self._name
        label = f"Rename {name}" if "name" in values else f"Change the {', '.join(values)} of {name}"
        with file.history.step(label.replace("result_schema", "schema")):
            accepted = {
                key: value
                for key, value in values.items()
                if key == "name" or file.history.accepts(*self._evaluators.reader(name, key), _plain(value))
            }
            if "engine" in accepted:
                self._evaluators.check_reads(name, _BUILT_ON.difference(_TRIGGER_KEYS))
            file.edit(self.change(**accepted))
        self._name = values.get("name", name)

    def read(self, key: str) -> Any:
        """An attribute by its name."""
        path, what, read = self._evaluators.reader(self._name, key)
        self._evaluators.position(self._name)
        return self._evaluators.file.history.reads.note(path, what, read) if key in _BUILT_ON else read()

    def change(self, **values: Any) -> Change:
        """The edit that `update` makes, for trying it without writing it."""

        def apply(data: dict[str, Any]) -> None:
            position = self._evaluators.position(self._name)
            self._evaluators.fill(listed_evaluators(data)[position], values)

        return apply

    def __repr__(self) -> str:
        then = " -> next" if self.on_pass else ""
        return f"{self._name}: {self.when} -> {self.definition.engine.type} -> {self.action.name}{then}"


class Evaluators(Mapping[str, EvaluatorView]):
    """By name, in the order in which their triggers are tried."""

    def __init__(self, file: ConfigFile, actions: Actions) -> None:
        self.file = file
        self.actions = actions

    def __iter__(self) -> Iterator[str]:
        return (definition.name for definition in self.file.read().evaluators or ())

    def __len__(self) -> int:
        return len(self.file.read().evaluators or ())

    def __getitem__(self, name: str) -> EvaluatorView:
        self.position(name)
        return EvaluatorView(self, name)

    def __delitem__(self, name: str) -> None:
        self._edit(lambda listed: listed.pop(self.position(name)), f"Delete the evaluator {name}")

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values())) or "no evaluators"

    def put(
        self,
        name: str,
        *,
        action: Action | str | PurePath,
        engine: Mapping[str, Any] | None = None,
        method: str = "tools/call",
        namespace: str | None = None,
        tools: Sequence[str] | None = None,
        roles: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        stage: str | None = None,
        on_pass: str | None = None,
    ) -> EvaluatorView:
        """Add an evaluator, or replace its namesake. The engine is `passthrough` unless given.

        A new one goes last, but ahead of an evaluator with a wider trigger, which would hide it.
        """
        entry: dict[str, Any] = {"name": name, "trigger": {}, "engine": {"type": "passthrough"}}
        keys = dict(zip(_TRIGGER_KEYS, (method, namespace, tools, roles, labels, stage), strict=True))
        self.fill(entry, keys | {"action": action, "on_pass": on_pass})
        self.fill(entry, {"engine": engine or entry["engine"]})

        def place(listed: list[dict[str, Any]]) -> None:
            if name in self:
                listed[self.position(name)] = entry
                return
            trigger = parse(Trigger, entry["trigger"], at=("trigger",))
            # One with the same trigger is hidden by a new one that ends the chain, wherever that goes.
            hides = [
                not each.on_pass and each.trigger.hides(trigger) and bool(on_pass or each.trigger != trigger)
                for each in self.file.read().evaluators or ()
            ]
            listed.insert([*hides, True].index(True), entry)

        with self.file.history.step(label := f"{'Replace' if name in self else 'Add'} the evaluator {name}"):
            self.check_reads(name, _BUILT_ON)
            self._edit(place, label)
        return self[name]

    def move(self, name: str, position: int) -> None:
        self._edit(lambda listed: listed.insert(position, listed.pop(self.position(name))), f"Move {name}")

    def position(self, name: str) -> int:
        if name not in (names := list(self)):
            raise UnknownName(f"There is no evaluator named '{name}'.{suggest(str(name), names)}")
        return names.index(name)

    def definition(self, name: str) -> EvaluatorDefinition:
        return (self.file.read().evaluators or ())[self.position(name)]

    def reader(self, name: str, key: str) -> tuple[Path, str, Callable[[], Any]]:
        """An attribute for the history: its file, its name in a message, and how to read it."""

        def read() -> Any:
            if name not in self:
                return None
            data = self.definition(name).dump()
            if key == "engine":
                return {key: value for key, value in data["engine"].items() if value is not None}
            if key == "action":
                return self.actions.at(data["processor"]["path"]).name
            return (data if key in _OWN_KEYS else data["trigger" if key in _TRIGGER_KEYS else "engine"]).get(
                key
            )

        return self.file.path, f"the {key.removeprefix('result_')} of {name}", read

    def check_reads(self, name: str, keys: Iterable[str]) -> None:
        self.file.history.reads.check(self.file.path, *(self.reader(name, key)[1] for key in sorted(keys)))

    def fill(self, entry: dict[str, Any], values: dict[str, Any]) -> None:
        """Write a view's attributes into an evaluator's data."""
        for key, value in values.items():
            if key == "name":
                entry[key] = value
            elif key in _OWN_KEYS:
                update(entry, {key: value})
            elif key == "engine":
                if not isinstance(value, Mapping):
                    kind = value if value in ENGINE_TYPES else "passthrough"
                    raise Error(
                        f'`engine` takes a dict, such as {{"type": "{kind}"}}, so nothing was changed.'
                    )
                entry[key] = dict(value)
                if value.get("type") in ("opa", "passthrough", "provenance"):
                    entry.pop("history", None)  # It goes with the model.
            elif key == "action":
                entry["processor"] = {"path": self.actions.resolve(value).path}
            elif key in _TRIGGER_KEYS:
                update(entry["trigger"], {key: value})
            elif key == "result_schema" and isinstance(value, str):
                update(entry["engine"], {key: read_yaml(value, "result_schema").data})
            elif key == "prompt" and isinstance(value, str) and not value.strip():
                raise Error("The prompt is empty, so nothing was changed.")
            else:
                update(entry["engine"], {key: value})

    def _edit(self, change: Callable[[list[dict[str, Any]]], object], label: str) -> None:
        self.file.edit(lambda data: change(listed_evaluators(data)), label)


def _plain(value: Any) -> Any:
    return value.name if isinstance(value, Action) else value
