"""The record of one evaluation. Audit events, metrics and displays are all derived from it.

A trace holds prompts and arguments as they were judged, and never a connection's credentials.
"""

from decimal import Decimal
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field, structs, to_builtins

from gateway.model.action import ActionRun, ResponseKind
from gateway.model.chat import ChatMessage
from gateway.model.decision import Decision
from gateway.model.effects import EarlierCall, Effects
from gateway.model.reasons import Reason
from gateway.model.request import Request

Stage = Literal["policy", "curation", "trigger", "engine", "schema", "action", "approval", "effects"]
ReplySource = Literal["live", "scripted", "recorded", "stand-in"]


class Step(NamedTuple):
    stage: Stage
    status: Literal["ok", "refused", "asked", "failed", "skipped"]
    summary: str
    ms: float = 0.0


class Note(NamedTuple):
    kind: Literal["portability", "hint"]
    """Portability: Wanaku would see or decide something else. Hint: what the author might do next."""
    text: str


class Exchange(Struct):
    """One request to an engine's server, and its reply."""

    request: dict[str, Any]
    """The JSON body. For a model, `messages` holds the exact prompts."""
    source: ReplySource | None = None
    """None if no reply came."""
    status: int | None = None
    reply: str | None = None
    """The raw content of a model's message, or another engine's body. Never an error's body."""
    schema_error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    ms: float = 0.0


class PolicyRecord(Struct, frozen=True):
    """What the action policy said. A trace has none if the method is not governed or the mode is disabled."""

    result: Literal["explicit_allow", "explicit_deny", "no_match", "invalid_policy", "invalid_request"]
    reason_code: str
    rejected: bool
    """Whether this step ended the request."""
    matched_rules: tuple[str, ...] = ()
    deny_rules: tuple[str, ...] = ()
    deny_reason_codes: tuple[str, ...] = ()


class EvaluatorRecord(Struct):
    """What the evaluator step did. A trace has none if the request never concerned that step."""

    status: Literal["evaluated", "no_match", "error", "not_evaluated"]
    reason_code: Reason
    name: str | None = None
    engine: str | None = None
    decision_path: str | None = None
    action: ResponseKind | None = None
    """What enforcing would do; None if the evaluator was skipped."""
    detail: str = ""
    """The action's reason or warning, or the cause of a failure."""
    ms: float = 0.0


class ApprovalRecord(Struct):
    """A trace has one if a rule or an action asked for a person."""

    reasons: tuple[str, ...]
    status: Literal["pending", "approved", "denied"] = "pending"
    id: str | None = None
    """Only a live gateway that enforces makes one."""
    who: Literal["approver", "user"] = "approver"


class Trace(Struct):
    mode: str = "enforce"
    audit_level: str = "basic"
    disabled_reason: str | None = None
    policy_revision: int | None = None
    evaluator_revision: int | None = None
    time: int = 0
    """Of the request, in milliseconds since 1970. An action's clock stands there."""
    conversation_id: str | None = None
    """The conversation that these steps were taken under."""
    candidates: tuple[str, ...] = ()
    """Every conversation that the request may belong to."""
    steps: list[Step] = field(default_factory=list)
    """In order. The last one decided."""
    policy: PolicyRecord | None = None
    marks: tuple[str, ...] | None = None
    """Those that the conversation had, if any stage looked."""
    spent: dict[str, Decimal] = field(default_factory=dict)
    """Of each `limit` rule that matched, before this call."""
    redacted: dict[str, Any] | None = None
    """What `redact` rules left of the output, if they removed anything."""
    removed: tuple[str, ...] = ()
    """The texts that they removed, which are secrets."""
    earlier_calls: tuple[EarlierCall, ...] = ()
    """If an action read them."""
    approval: ApprovalRecord | None = None
    chain: list["Trace"] = field(default_factory=list)
    """The evaluators that passed the request on, in order. Each has the four fields that follow."""
    evaluator: EvaluatorRecord | None = None
    """The last that ran."""
    exchanges: list[Exchange] = field(default_factory=list)
    """Two if the model was asked to correct its reply."""
    engine_result: str | None = None
    """What the action got as `llmResult`."""
    action: ActionRun | None = None
    listing: "Evaluation | None" = None
    """For a call in a curated namespace with no list yet: the `tools/list` that was evaluated first."""
    call: "Evaluation | None" = None
    """For the result of a sample call: the call's own evaluation. A gateway reports the two apart."""
    notes: list[Note] = field(default_factory=list)
    ms: float = 0.0
    event_id: str | None = None
    """On a live gateway, the audit event of the step that decided."""
    target: str = "workbench"
    """The gateway that the gate is written for."""

    @property
    def shown_notes(self) -> list[Note]:
        """Only someone who targets Wanaku is told how it differs."""
        return [note for note in self.notes if note.kind != "portability" or self.target == "wanaku"]

    @property
    def links(self) -> list["Trace"]:
        """The part of each evaluator that had a say. A call that got no list only borrows its record."""
        is_own = self.evaluator and not (self.listing and self.evaluator is self.listing.trace.evaluator)
        return [*self.chain, self] if is_own else self.chain

    def linked_steps(self) -> list[tuple[Step, "Trace"]]:
        """Each step with the part that holds its evaluator's records. A trigger's step starts a part."""
        parts, linked = iter(self.chain), []
        part = self
        for step in self.steps:
            part = next(parts, self) if step.stage == "trigger" else part
            linked.append((step, part))
        return linked


class Evaluation(Struct, frozen=True):
    request: Request
    decision: Decision
    """What happens to the request."""
    enforced: Decision
    """What would happen in enforce mode. It differs from `decision` only in audit mode."""
    effects: Effects
    trace: Trace
    chat: tuple[ChatMessage, ...] | None = ()
    """The conversation behind the request, whether or not a stage read it. None if it could not be read.

    It tells which secrets the trace may repeat, and what to judge the request with again.
    """

    other_chats: tuple[tuple[ChatMessage, ...], ...] = ()
    """Those of its other candidates. The request may repeat a secret of any."""

    @property
    def all_turns(self) -> list[ChatMessage]:
        return [turn for chat in (self.chat or (), *self.other_chats) for turn in chat]

    @property
    def traces(self) -> list[Trace]:
        """In order: a call in a curated namespace is judged after its list was, and down its chain."""
        first = self.trace.call or self.trace.listing
        return [*(first.traces if first else ()), *self.trace.chain, self.trace]

    @property
    def is_withheld(self) -> bool:
        """Whether enforce mode lets the call run, and keeps what came back from the client."""
        call = self.trace.call
        return (
            bool(self.request.output) and not self.enforced.proceeds and (not call or call.enforced.proceeds)
        )

    @property
    def marks_added(self) -> tuple[str, ...]:
        """Those that enforce mode puts on. A call that is refused, or still waits, puts on none."""
        call = self.trace.call
        is_stored = not any(step.stage == "effects" for step in self.trace.steps[-1:])
        own = self.effects.marks if is_stored and (self.enforced.proceeds or self.is_withheld) else ()
        return tuple(sorted({*own, *(call.marks_added if call else ())}))

    @property
    def lists_made(self) -> list[tuple[Request, Effects]]:
        """Each request that curated or copied tools, with what it made. A call's list comes first."""
        made, effects = [], self.effects
        if listing := self.trace.listing:
            made, effects = listing.lists_made, Effects(None, effects.copies[len(listing.effects.copies) :])
        return [*made, (self.request, effects)] if effects.curation or effects.copies else made

    @property
    def read_clock(self) -> bool:
        """Whether the decision may depend on the time."""
        return any(trace.action and trace.action.read_clock for trace in self.traces)

    def to_data(self) -> dict[str, Any]:
        """Plain values that `jsontext` can write, and that `msgspec.convert` takes back. No conversation."""
        return dict(to_builtins(structs.replace(self, chat=(), other_chats=()), builtin_types=[Decimal]))
