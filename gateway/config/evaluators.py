"""Evaluator definitions: a trigger, an engine and a processor."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from gateway.config.connections import Connection, Connections
from gateway.config.section import Mistake, Section, parse, repeats
from gateway.config.servers import NAMESPACE, NAMESPACE_RULE
from gateway.config.yamltext import Document, Location
from gateway.model.errors import suggest
from gateway.model.request import TRIGGER_METHODS

HistoryMode = Literal["full", "intent", "none"]

_DECISION_PATH = re.compile(r"\w+(/\w+)*", re.ASCII)


class Trigger(Section):
    method: str
    """An MCP method, such as tools/call."""
    namespace: str | None = None
    """Every namespace if unset."""

    def covers(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)

    def hides(self, later: "Trigger") -> bool:
        """Whether it matches every request that the later one would."""
        return self.method == later.method and self.namespace in (None, later.namespace)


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


EngineDefinition = LlmEngine | SystemOneEngine | OpaEngine | PassthroughEngine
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

    @property
    def keys_wanaku_lacks(self) -> list[str]:
        return [key for key in ("history", "conversation") if getattr(self, key)]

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
        for place, message in (*_trigger(definition.trigger), *_engine(definition.engine, connections)):
            yield (position, *place), f"evaluator '{definition.name}': {message}"


def hidden_evaluators(definitions: Sequence[EvaluatorDefinition]) -> Iterator[Mistake]:
    """Apart from the other problems, since a file or revision that has one must still open, to be mended."""
    for position, definition in enumerate(definitions):
        if earlier := next(
            (each for each in definitions[:position] if each.trigger.hides(definition.trigger)), None
        ):
            advice = "To chain the two, make both checks in one action. Or give each a namespace of its own."
            if earlier.trigger.namespace != definition.trigger.namespace:
                advice = (
                    f"Move it above '{earlier.name}', or to chain the two, make both checks in one action."
                )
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
