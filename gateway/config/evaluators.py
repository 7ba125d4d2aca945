"""Evaluator definitions: a trigger, an engine and a processor."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, field_validator

from gateway.config.connections import Connection, Connections
from gateway.config.provenance import ProvenanceEngine
from gateway.config.section import Mistake, Section, not_null, parse, repeats
from gateway.config.servers import NAMESPACE, NAMESPACE_RULE
from gateway.config.yamltext import Document, Location
from gateway.model.catalog import Entry
from gateway.model.errors import suggest
from gateway.model.globs import fits_any, tool_glob_problem
from gateway.model.naming import means
from gateway.model.request import TARGET_TYPES, TRIGGER_METHODS, Request

HistoryMode = Literal["full", "intent", "none"]

_DECISION_PATH = re.compile(r"\w+(/\w+)*", re.ASCII)


class Trigger(Section):
    nullable_keys: ClassVar = ("tools", "roles", "labels", "stage")

    method: str
    """An MCP method, such as tools/call."""
    namespace: str | None = None
    """Every namespace if unset."""
    tools: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Calls to a tool that any of these names or globs fits. Wanaku lacks this key and the next three."""
    roles: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Callers who have any of these roles."""
    labels: dict[str, str] | None = Field(None, exclude_if=lambda value: value is None)
    """Targets whose forward has all of these pairs."""
    stage: Literal["result"] | None = Field(None, exclude_if=lambda value: value is None)
    """What the server sends back, and not the call."""

    _have_values = field_validator(*nullable_keys, mode="before")(not_null)

    def covers(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)

    def matches(self, request: Request, reached: Sequence[Entry]) -> bool:
        """`reached` is the request's target, and what else it may mean."""
        return (
            self.method == request.method
            and self.covers(request.namespace)
            and (self.stage is None) == (request.output is None)
            and (self.tools is None or means(self.tools, request.target or "", next(iter(reached), None)))
            and (self.roles is None or any(role in request.caller.roles for role in self.roles))
            and (not self.labels or any(self.labels.items() <= each.labels.items() for each in reached))
        )

    def hides(self, later: "Trigger") -> bool:
        """Whether it matches every request that the later one would."""
        return (
            (self.method, self.stage) == (later.method, later.stage)
            and self.namespace in (None, later.namespace)
            and (self.tools is None or all(_includes(self.tools, each) for each in later.tools or ["*"]))
            and (self.roles is None or (later.roles is not None and set(later.roles) <= set(self.roles)))
            and (self.labels or {}).items() <= (later.labels or {}).items()
        )


def _includes(globs: list[str], other: str) -> bool:
    """Whether every name that the other glob fits is fitted too. A `*` stands for the other's wildcards."""
    return other in globs or fits_any(other, [each for each in globs if "?" not in each])


class LlmEngine(Section):
    retired_keys: ClassVar = dict.fromkeys(
        ("model", "url", "api_key"), "Move it to an entry of llm_connections, and name that in 'connection'."
    )

    type: Literal["llm"]
    operation: Literal["classify", "filter", "augment"]
    """`filter` shows the model the tool catalog, whatever the method."""
    prompt: str
    """The system message."""
    connection: str
    result_schema: dict[str, Any] | None = None
    """A JSON Schema that the reply must fit. The model gets one chance to correct itself."""
    tool: list[Literal["description", "annotations"]] | None = Field(None, exclude_if=lambda value: not value)
    """What the model is shown of the called tool, as its server lists it. Wanaku has no such key."""


class Criteria(Section):
    true: Any
    false: Any


class Noul(Section):
    id: str
    instructions: Any
    criteria: Criteria | None = None


class SystemOneEngine(Section):
    type: Literal["typesafe-system-one"]
    connection: str
    state: Literal["context", "arguments"] = "context"
    noul: Noul


class OpaEngine(Section):
    type: Literal["opa"]
    connection: str
    decision_path: str
    """The data path of the decision, such as gate/tool_call/decision."""


class PassthroughEngine(Section):
    type: Literal["passthrough"]


EngineDefinition = LlmEngine | SystemOneEngine | OpaEngine | PassthroughEngine | ProvenanceEngine
ENGINE_TYPES = [get_args(each.model_fields["type"].annotation)[0] for each in get_args(EngineDefinition)]


class Processor(Section):
    path: str
    """The action: a WebAssembly component."""


class EvaluatorDefinition(Section):
    retired_keys: ClassVar = {
        "llm": "Write 'engine:' with 'type: llm' instead.",
        "on_error": "Set governance.default.on_failure instead.",
    }

    name: str
    trigger: Trigger
    engine: Annotated[EngineDefinition, Field(discriminator="type")]
    processor: Processor
    history: HistoryMode | None = Field(None, exclude_if=lambda value: value is None)
    """What a model is shown of the conversation. workbench.toml sets the default. Wanaku has no such key."""
    conversation: Literal["required"] | None = Field(None, exclude_if=lambda value: value is None)
    """Refuses a call with no messages behind it. Wanaku has no such key."""

    on_pass: Literal["next"] | None = Field(None, exclude_if=lambda value: value is None)
    """If it does not refuse, the next evaluator whose trigger matches runs too. Wanaku has no such key."""

    @property
    def keys_wanaku_lacks(self) -> list[str]:
        in_trigger = [f"trigger.{key}" for key in self.trigger.dump() if key not in ("method", "namespace")]
        own = [key for key in ("history", "conversation", "on_pass") if getattr(self, key)]
        return [
            *own,
            *in_trigger,
            *(["engine.tool"] if self.shows_tool else []),
            *(["type: provenance"] if isinstance(self.engine, ProvenanceEngine) else []),
        ]

    @property
    def shows_tool(self) -> bool:
        return isinstance(self.engine, LlmEngine) and bool(self.engine.tool)

    def hides(self, later: "EvaluatorDefinition") -> bool:
        return not self.on_pass and self.trigger.hides(later.trigger)

    def connection(self, connections: Connections) -> Connection | None:
        return connections.for_engine(self.engine.type).get(getattr(self.engine, "connection", ""))


def parse_evaluators(
    data: Any, document: Document | None = None, at: Location = ("evaluators",)
) -> tuple[EvaluatorDefinition, ...]:
    """The shape of a list of definitions. Raises InvalidInput."""
    return tuple(parse(list[EvaluatorDefinition], data, document, at))


def evaluator_problems(
    definitions: Sequence[EvaluatorDefinition], connections: Connections | None
) -> Iterator[Mistake]:
    """Without `connections`, references to them go unchecked."""
    for position, name in repeats(definition.name for definition in definitions):
        yield (position, "name"), f"duplicate evaluator name: '{name}'"
    for position, definition in enumerate(definitions):
        if not definition.name.strip():
            yield (position, "name"), "evaluator name must not be empty"
        if definition.history and not isinstance(definition.engine, LlmEngine | SystemOneEngine):
            yield (
                (position, "history"),
                f"evaluator '{definition.name}': only a model's engine has a history to set.",
            )
        is_on_calls = (definition.trigger.method, definition.trigger.stage) == ("tools/call", None)
        if isinstance(definition.engine, ProvenanceEngine) and not is_on_calls:
            message = "the provenance engine judges tool calls. Give it `method: tools/call` and no `stage`."
            yield (position, "trigger"), f"evaluator '{definition.name}': {message}"
        if definition.shows_tool and definition.trigger.method != "tools/call":
            message = "only `method: tools/call` has a tool to show. Remove `tool`."
            yield (position, "engine", "tool"), f"evaluator '{definition.name}': {message}"
        for place, message in (*_trigger(definition.trigger), *_engine(definition.engine, connections)):
            yield (position, *place), f"evaluator '{definition.name}': {message}"


def hidden_evaluators(definitions: Sequence[EvaluatorDefinition]) -> Iterator[Mistake]:
    """Apart from the other problems, since a file or revision that has one must still open, to be mended."""
    for position, definition in enumerate(definitions):
        if earlier := next((each for each in definitions[:position] if each.hides(definition)), None):
            advice = f"To run both, give '{earlier.name}' the key `on_pass: next`."
            if earlier.trigger != definition.trigger:
                advice = f"Move it above '{earlier.name}', or to run both, give that one `on_pass: next`."
            cause = f"only the first match runs, and '{earlier.name}' matches every request that it would"
            yield (position, "trigger"), f"evaluator '{definition.name}' would never run: {cause}. {advice}"


def _trigger(trigger: Trigger) -> Iterator[Mistake]:
    if not trigger.method:
        yield ("trigger", "method"), "trigger method must not be empty"
    elif trigger.method not in TRIGGER_METHODS:
        advice = suggest(trigger.method, TRIGGER_METHODS)
        yield ("trigger", "method"), f"a trigger on '{trigger.method}' would never fire.{advice}"
    if trigger.namespace is not None and not NAMESPACE.fullmatch(trigger.namespace):
        message = f"a trigger on this namespace would never fire: {NAMESPACE_RULE} Omit it to cover them all."
        yield ("trigger", "namespace"), message
    for key in ("tools", "roles", "labels"):
        if (listed := getattr(trigger, key)) is not None and not (listed and all(listed)):
            yield (
                ("trigger", key),
                "it must not be empty, or hold an empty name. List some, or remove the key.",
            )
    if trigger.tools and trigger.method != "tools/call":
        yield ("trigger", "tools"), "only tools/call names a tool, so this trigger would never fire."
    for glob in trigger.tools or ():
        if glob and (problem := tool_glob_problem(glob)):
            yield ("trigger", "tools"), problem
    if any("*" in role for role in trigger.roles or ()):
        yield ("trigger", "roles"), "a role is matched letter for letter. List each one."
    for key in ("labels", "stage"):
        if getattr(trigger, key) and trigger.method not in TARGET_TYPES:
            yield (
                ("trigger", key),
                f"this key is for {', '.join(TARGET_TYPES)}, so the trigger would never fire.",
            )


def _engine(engine: EngineDefinition, connections: Connections | None) -> Iterator[Mistake]:
    if isinstance(engine, OpaEngine) and not _DECISION_PATH.fullmatch(engine.decision_path):
        message = (
            "invalid decision path. Use letters, digits and underscores, with '/' only between segments."
        )
        yield ("engine", "decision_path"), message
    if connections is None or not hasattr(engine, "connection"):
        return
    label = {"typesafe-system-one": "TypeSafe System One", "opa": "OPA"}.get(engine.type, engine.type)
    known = connections.for_engine(engine.type)
    if engine.connection not in known:
        advice = suggest(engine.connection, known) or " Add it to wanaku.yaml."
        yield ("engine", "connection"), f"unknown {label} connection '{engine.connection}'.{advice}"
