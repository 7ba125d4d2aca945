"""The whole of `wanaku.yaml`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, SecretStr

from gateway.config.audit import AuditSettings
from gateway.config.connections import (
    CONNECTION_TYPES,
    Connection,
    Connections,
    LlmConnection,
    OpaConnection,
    SystemOneConnection,
    resolved,
)
from gateway.config.evaluators import EvaluatorDefinition, evaluator_problems, hidden_evaluators
from gateway.config.policy import ActionPolicy, Rule, rule_problems
from gateway.config.posture import Governance, governance_problems
from gateway.config.section import Mistake, Section, locate, parse, repeats
from gateway.config.servers import DeclaredForward, NamespaceDefinition, unsupported
from gateway.config.yamltext import Document, Location, read_text, read_yaml
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.file_names import CONFIG_NAME as CONFIG_NAME

T = TypeVar("T")
C = TypeVar("C", bound=Connection)

SCHEMA = Path(__file__).with_name("wanaku.schema.json")
"""The JSON Schema of WanakuFile, for editors."""

_CONNECTION_SECTIONS = tuple(kind.section for kind in CONNECTION_TYPES.values())
_IGNORED_SECTIONS = ("simulation", "plugins", "tool_handlers", "connector_profiles", "connector_instances")


class WanakuFile(Section):
    """The configuration of an MCP gateway and its evaluators."""

    forwards: list[DeclaredForward] = Field(default=[])
    pin_tools: bool | None = None
    """Hold each tool that differs from tools.json, or is not in it. If unset, an export turns it on."""
    namespaces: list[NamespaceDefinition] = Field(default=[])
    llm_connections: list[LlmConnection] = Field(default=[])
    typesafe_system_one_connections: list[SystemOneConnection] = Field(default=[])
    opa_connections: list[OpaConnection] = Field(default=[])
    evaluators: list[EvaluatorDefinition] | None = None
    """Only the first whose trigger matches a request runs."""
    evaluator_startup_failure: Literal["abort", "deny"] = "abort"
    """With `deny`, a gateway with invalid evaluators starts, and refuses every governed request."""
    action_policy: ActionPolicy | None = None
    governance: Governance = Field(default_factory=Governance)
    audit: AuditSettings = Field(default_factory=AuditSettings)
    bindings: Annotated[Any, unsupported("Credential brokerage")] = None
    content_integrity: Annotated[Any, unsupported("Content-integrity scanning")] = None
    simulation: Any = None
    plugins: Any = None
    tool_handlers: Any = None
    connector_profiles: Any = None
    connector_instances: Any = None


@dataclass(frozen=True)
class Config:
    """A gateway can start despite the problems listed here, and then refuses what they affect."""

    document: Document
    forwards: list[DeclaredForward]
    pin_tools: bool | None
    namespaces: list[NamespaceDefinition]
    governance: Governance
    audit: AuditSettings
    evaluator_startup_failure: Literal["abort", "deny"]
    connections: Connections
    evaluators: tuple[EvaluatorDefinition, ...] | None
    """None if the file has no such key, or their shape is wrong."""
    evaluators_at: Location
    action_policy: ActionPolicy | None
    """None if the file has no such key, or its shape is wrong."""
    evaluator_problems: list[Problem]
    policy_problems: list[Problem]
    connection_shape_problems: list[Problem]

    @property
    def ignored_sections(self) -> list[str]:
        """Wanaku features that the file uses, that we lack, and that protect nothing."""
        return [name for name in _IGNORED_SECTIONS if self.document.data.get(name)]

    @property
    def keys_wanaku_lacks(self) -> list[str]:
        """What Wanaku would refuse in the file, each with the evaluator or rule that has it."""
        owners = [(f"'{each.name}'", each.keys_wanaku_lacks) for each in self.evaluators or ()]
        owners += [(f"connection '{each.name}'", each.keys_wanaku_lacks) for each in self.connections]
        if self.action_policy:
            owners += [(f"rule '{rule.id}'", rule.keys_wanaku_lacks) for rule in self.action_policy.rules]
        postures = (self.governance.default, *self.governance.namespaces.values())
        owners += (
            [("governance", ["evaluator_no_match"])]
            if any(each.evaluator_no_match for each in postures)
            else []
        )
        owners += [(f"forward '{each.name}'", ["headers"]) for each in self.forwards if each.headers]
        at_the_top = ["`pin_tools`"] if "pin_tools" in self.document.data else []
        return [*at_the_top, *(f"`{key}` of {owner}" for owner, keys in owners for key in keys)]

    @property
    def problems(self) -> list[Problem]:
        """What is wrong with the file itself, on any machine."""
        return _in_order([*self.connection_shape_problems, *self.evaluator_problems, *self.policy_problems])

    @property
    def connection_problems(self) -> list[Problem]:
        """Also the variables and certificates that this machine lacks."""
        return [*self.connection_shape_problems, *locate(self._unreadable(), self.document)]

    @property
    def hidden_problems(self) -> list[Problem]:
        """One for each evaluator that an earlier one hides. They are not among `problems`."""
        return locate(hidden_evaluators(self.evaluators or ()), self.document, self.evaluators_at)

    def _unreadable(self) -> Iterator[Mistake]:
        for connection in self.connections:
            names = [entry["name"] for entry in self.document.data[connection.section]]
            place = (connection.section, names.index(connection.name))
            written: dict[Location, SecretStr] = {(connection.secret_key,): connection.secret}
            written |= {("headers", name): value for name, value in connection.headers.items()}
            for at, value in written.items():
                try:
                    resolved(value)
                except Error as error:
                    yield (*place, *at), str(error)
            if connection.ca_file:
                import ssl

                try:
                    ssl.create_default_context(cafile=connection.ca_file)
                except OSError as error:
                    yield (*place, "ca_cert"), f"cannot read a PEM certificate there: {error.strerror}"


def load_config(path: Path) -> Config:
    return read_config(read_text(path), str(path))


def read_config(text: str, file: str = CONFIG_NAME) -> Config:
    """Raises InvalidInput, with every problem in the file, if there is one that no gateway survives."""
    parsed = read_yaml(text, file).data
    if not isinstance(parsed, dict | None):
        raise InvalidInput([Problem("expected sections such as 'evaluators:' at the top level.", file, 1)])
    document = Document(parsed or {}, file, text)

    in_connections = _Reader(document)
    connections = Connections(
        in_connections.named(LlmConnection),
        in_connections.named(SystemOneConnection),
        in_connections.named(OpaConnection),
    )

    in_evaluators = _Reader(document)
    listed = document.data.get("evaluators")
    evaluators_at: Location = ("evaluators",)
    if isinstance(listed, dict) and listed.keys() == {"evaluators"}:
        listed, evaluators_at = listed["evaluators"], ("evaluators", "evaluators")
    definitions = in_evaluators.parse(list[EvaluatorDefinition], listed, evaluators_at)
    checkable = None if in_connections.problems else connections
    in_evaluators.check(
        EvaluatorDefinition, listed, evaluators_at, partial(evaluator_problems, connections=checkable)
    )

    in_file, in_policy = _Reader(document), _Reader(document)
    written = document.data.get("action_policy")
    policy = in_file.parse(ActionPolicy, written, ("action_policy",))
    if isinstance(written, dict):
        in_policy.check(Rule, written.get("rules"), ("action_policy", "rules"), rule_problems)

    governance = in_file.parse(Governance, document.data.get("governance"), ("governance",)) or Governance()
    in_file.add(governance_problems(governance), ("governance",))

    read_above = (*_CONNECTION_SECTIONS, "evaluators", "action_policy", "governance")
    rest = in_file.parse(
        WanakuFile, {key: value for key, value in document.data.items() if key not in read_above}
    )
    in_file.unique("forwards", [forward.name for forward in rest.forwards] if rest else [])
    if rest is None or in_file.problems:
        readers = (in_file, in_connections, in_evaluators, in_policy)
        raise InvalidInput(_in_order(problem for reader in readers for problem in reader.problems))

    return Config(
        document=document,
        forwards=rest.forwards,
        pin_tools=rest.pin_tools,
        namespaces=rest.namespaces,
        governance=governance,
        audit=rest.audit,
        evaluator_startup_failure=rest.evaluator_startup_failure,
        connections=connections,
        evaluators=None if definitions is None else tuple(definitions),
        evaluators_at=evaluators_at,
        action_policy=policy,
        evaluator_problems=in_evaluators.problems,
        policy_problems=in_policy.problems,
        connection_shape_problems=in_connections.problems,
    )


def _in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem.line or 0)


class _Reader:
    """Collects the problems of one part of the file, so that the other parts are still read."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.problems: list[Problem] = []

    def add(self, mistakes: Iterable[Mistake], at: Location) -> None:
        self.problems += locate(mistakes, self._document, at)

    def parse(self, shape: type[T], data: Any, at: Location = ()) -> T | None:
        try:
            return None if data is None else parse(shape, data, self._document, at)
        except InvalidInput as error:
            self.problems += error.problems
            return None

    def check(
        self, shape: type[T], listed: Any, at: Location, check: Callable[[list[T]], Iterable[Mistake]]
    ) -> None:
        """Check the entries that have the right shape, so that one that lacks it hides nothing."""
        sound = {}
        for position, entry in enumerate(listed if isinstance(listed, list) else ()):
            with suppress(InvalidInput):
                sound[position] = parse(shape, entry)
        positions, mistakes = list(sound), check(list(sound.values()))
        self.add((((positions[int(nth)], *place), message) for (nth, *place), message in mistakes), at)

    def unique(self, section: str, names: list[str]) -> None:
        repeated = (((position, "name"), f"'{name}' is used twice.") for position, name in repeats(names))
        self.add(repeated, (section,))

    def named(self, kind: type[C]) -> dict[str, C]:
        shape = list[kind]  # type: ignore[valid-type]
        entries: list[C] = self.parse(shape, self._document.data.get(kind.section), (kind.section,)) or []
        self.unique(kind.section, [entry.name for entry in entries])
        folder = Path(self._document.file or "").parent
        return {entry.name: entry.written_in(folder) for entry in entries}
