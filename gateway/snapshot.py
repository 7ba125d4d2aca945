"""A configuration made ready to judge with. A request uses one snapshot from start to finish."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gateway.config import ActionPolicy, Config, EvaluatorDefinition, Settings, parse_evaluators, parse_policy
from gateway.config.connections import Connections
from gateway.config.evaluators import evaluator_problems
from gateway.config.policy import policy_problems
from gateway.config.posture import Governance, Posture
from gateway.config.section import locate, parse
from gateway.config.settings import Target
from gateway.config.yamltext import Document, Location
from gateway.engines import create_engine
from gateway.engines.base import Engine
from gateway.engines.schema_problems import schema_problems
from gateway.gate import Gate
from gateway.model.catalog import Entry
from gateway.model.errors import Error, InvalidInput
from gateway.model.pins import Pins
from gateway.model.reasons import Reason
from gateway.model.request import Request
from gateway.rego import Rego
from gateway.wasm import Component


@dataclass(frozen=True, slots=True)
class Evaluator:
    definition: EvaluatorDefinition
    engine: Engine
    component: Component
    rego: Rego | None = None
    """The gate's Rego, if that is what answers it."""

    @property
    def name(self) -> str:
        return self.definition.name

    def is_skipped(self, posture: Posture) -> bool:
        """Basic audit asks no external engine."""
        return self.engine.external and posture.mode == "audit" and posture.audit_level == "basic"


@dataclass(frozen=True, slots=True)
class Snapshot:
    governance: Governance = field(default_factory=Governance)
    policy: ActionPolicy | None = None
    evaluators: tuple[Evaluator, ...] = ()
    invalid: Reason | None = None
    """Why there are no evaluators, in a gateway that started without valid ones."""
    policy_invalid: bool = False
    evaluator_revision: int | None = None
    policy_revision: int | None = None
    connections: Connections = field(default_factory=Connections)
    rego: Rego | None = None
    pins: Pins | None = None
    target: Target = "workbench"
    has_effects: bool = field(init=False)
    """Whether anything in it reads or changes marks, counts, approvals or earlier calls."""
    judges_results: bool = field(init=False)
    keeps_calls: bool = field(init=False)
    """Whether an action reads earlier calls."""
    selections: dict[Hashable, Any] = field(init=False, default_factory=dict, compare=False, repr=False)
    """The pipeline's, of what selects each target."""

    def __post_init__(self) -> None:
        policy, triggers = self.policy, [each.definition.trigger for each in self.evaluators]
        if policy:
            _ = policy.index  # Now, so that no request waits for it.
        imported = {name for each in self.evaluators for name in each.component.extensions}
        derived = {
            "has_effects": bool(imported) or bool(policy and policy.has_effects),
            "judges_results": any(each.stage for each in triggers) or bool(policy and policy.judges_results),
            "keeps_calls": any(each.component.reads_earlier_calls for each in self.evaluators),
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    def chain_for(self, request: Request, reached: Sequence[Entry] = ()) -> list[Evaluator]:
        """The first whose trigger matches, and the next for as long as each says `on_pass: next`."""
        chain = []
        for evaluator in self.evaluators:
            if evaluator.definition.trigger.matches(request, reached):
                chain.append(evaluator)
                if not evaluator.definition.on_pass:
                    break
        return chain

    def evaluator_for(self, method: str, namespace: str) -> Evaluator | None:
        """The first that may judge such a request, for some tool and caller."""
        for evaluator in self.evaluators:
            trigger = evaluator.definition.trigger
            if trigger.method == method and trigger.covers(namespace) and not trigger.stage:
                return evaluator
        return None

    @property
    def rego_in_use(self) -> Rego | None:
        """The gate's Rego, if it answers any evaluator."""
        return next((each.rego for each in self.evaluators if each.rego), None)

    def curator(self, namespace: str) -> Evaluator | None:
        """The evaluator whose list limits what can be called in the namespace, or in audit mode would."""
        curator = self.evaluator_for("tools/list", namespace)
        return curator if curator and self.governance.posture(namespace).mode != "disabled" else None


def compile_gate(
    gate: Gate,
    connections: Connections,
    settings: Settings,
    load: Callable[[str], Component],
    config: Config,
    rego: Rego | None,
) -> Snapshot:
    """Raises InvalidInput. Where the evaluators are those of `config`, its problems give their lines."""
    definitions = parse_evaluators(gate.evaluators)
    source = (config.document, config.evaluators_at) if definitions == config.evaluators else ()
    policy = None if gate.policy is None else parse_policy(gate.policy)
    if policy and (problems := locate(policy_problems(policy))):
        raise InvalidInput(problems)
    settings = gate.settings_over(settings)
    evaluators = compile_evaluators(definitions, connections, settings, load, *source, rego=rego)
    governance = parse(Governance, gate.governance)
    return Snapshot(
        governance, policy, evaluators, connections=connections, rego=rego, target=settings.target
    )


def compile_evaluators(
    definitions: Sequence[EvaluatorDefinition],
    connections: Connections,
    settings: Settings,
    load: Callable[[str], Component],
    document: Document | None = None,
    at: Location = ("evaluators",),
    *,
    rego: Rego | None = None,
) -> tuple[Evaluator, ...]:
    """All of them or none: raises InvalidInput with every problem. `load` gets each processor's path."""
    if problems := locate(evaluator_problems(definitions, connections), document, at):
        raise InvalidInput(problems)
    mistakes = list(schema_problems(definitions))
    components: dict[str, Component] = {}
    for position, definition in enumerate(definitions):
        path = definition.processor.path
        try:
            components[path] = components.get(path) or load(path)
        except (Error, OSError) as error:
            cause = (
                f"{error.strerror}. Build it, or correct the path." if isinstance(error, OSError) else error
            )
            message = f"evaluator '{definition.name}': WASM compilation failed for {path}: {cause}"
            mistakes.append(((position, "processor", "path"), message))
    if mistakes:
        raise InvalidInput(locate(mistakes, document, at))
    evaluators = []
    for each in definitions:
        own = rego if rego and rego.answers(each) else None
        engine = create_engine(each, connections, settings, own)
        evaluators.append(Evaluator(each, engine, components[each.processor.path], own))
    return tuple(evaluators)
