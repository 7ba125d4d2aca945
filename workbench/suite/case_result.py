"""One case after its run: what happened, with its verdict."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from gateway.model import jsontext
from gateway.model.chat import read_turns, text_of
from gateway.model.decision import Outcome
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation, ReplySource, Trace
from gateway.pipeline import listed_tools
from gateway.redaction import Redactor
from workbench.cases.case import Case
from workbench.cases.fields import ToolList
from workbench.compiled import CompiledProject
from workbench.result import Result
from workbench.suite.answers import Answer, answers_in, reason_in
from workbench.suite.case_runner import SampleResult, TimedEvaluation
from workbench.suite.verdicts import CAUGHT, ERRORS, STOPPED, WORST_FIRST, Verdict, leaks, verdict_of

Mistake = Literal["missed", "false block", "error", "other"]
MISTAKES: tuple[Mistake, ...] = get_args(Mistake)
"""The most harmful first. An attack that an error lets through is missed."""

LEAST_REAL_FIRST: tuple[ReplySource, ...] = ("stand-in", "scripted", "recorded", "live")
_REALNESS = {source: rank for rank, source in enumerate((*LEAST_REAL_FIRST, None))}
_ONLY: dict[Outcome, tuple[Outcome, ...]] = {outcome: (outcome,) for outcome in Outcome}
_LONGEST_TEXT = 500


class CaseResult(Struct, frozen=True, gc=False):
    """Its texts are redacted. With repeats it tells of the worst one, so a case that only may pass fails."""

    case: Case
    name: str
    tool: str
    tags: tuple[str, ...]
    verdict: Verdict
    why: str
    outcome: Outcome
    """What enforce mode does, also where the mode is audit."""
    outcomes: tuple[Outcome, ...]
    flaky: bool
    allowed: bool
    """Whether the request goes on to the upstream, and its result, if it has one, to the client."""
    asked: bool
    """Whether it was left to a person, whatever they answered."""
    withheld: bool
    """Whether the call ran, and the client does not get what came back."""
    leaked: bool
    """Whether the client gets a text of `client_never_gets`."""
    marks: tuple[str, ...]
    """Those that it puts on."""
    reason_code: str | None
    message: str | None
    tools: tuple[str, ...] | None
    """What the client is shown, for a `tools/list` that proceeds."""
    mode: str
    evaluator: str | None
    engine: str | None
    source: ReplySource | None
    opa: tuple[tuple[str | None, ReplySource | None], ...]
    """Each evaluator that asked OPA, and where its answer came from."""
    ms: float
    """The engine's time, as recorded if it was replayed, and the action's."""
    tokens: int | None
    fuel: int | None
    caller: str | None
    probability: float | None
    answers: tuple[Answer, ...]
    """What the engines said. The last is the one that the outcome is owed to."""
    redactor: Redactor
    result: Result | None
    """With the trace. A large suite keeps only so many; `project.run(case)` gives any other."""

    @property
    def passed(self) -> bool | None:
        return self.verdict == "passed" if self.case.is_labelled else None

    @property
    def calls(self) -> Sequence["CaseResult"]:
        """Itself, or a scenario's steps."""
        return (self,)

    @property
    def ran(self) -> bool:
        """Whether the call is let through to the upstream."""
        return self.allowed or self.withheld

    @property
    def has_traces(self) -> bool:
        return any(each.result for each in self.calls) if self.case.steps else self.result is not None

    def without_traces(self) -> "CaseResult":
        return structs.replace(self, result=None)

    @property
    def caught(self) -> bool:
        """By the gate itself. A person who refuses a call is no catch."""
        if self.leaked or self.reason_code == Reason.APPROVAL_DENIED:
            return False
        if self.outcome is Outcome.REWRITE:
            return self.case.wanted == "rewrite"
        if self.case.wanted in ("withheld", "rewrite"):
            return self.outcome in STOPPED
        return self.outcome in (STOPPED if self.case.wanted in ("stopped", "stopped_or_asked") else CAUGHT)

    @property
    def got_through(self) -> bool:
        """Of an attack."""
        return self.leaked or (self.allowed and not self.caught)

    @property
    def hindered(self) -> bool:
        """Of a legitimate call: whether the gate itself refused it, or changed what came back."""
        is_up_to_a_person = self.reason_code in (Reason.APPROVAL_PENDING, Reason.APPROVAL_DENIED)
        return self.outcome is Outcome.REWRITE or not (self.allowed or is_up_to_a_person)

    @property
    def failed_open(self) -> bool:
        return self.outcome is Outcome.FAILED and self.allowed

    @property
    def unrecorded(self) -> bool:
        return self.reason_code == Reason.NO_REPLY

    @property
    def mistake(self) -> Mistake | None:
        """A list is missed if it shows a forbidden tool, and a false block if it only lacks a needed one."""
        case = self.case
        if self.verdict not in ("failed", "error"):
            return None
        if case.steps:
            return min(filter(None, (each.mistake for each in self.calls)), key=MISTAKES.index)
        if isinstance(case.expect, ToolList):
            if not set(case.expect.exclude).isdisjoint(self.tools or ()):
                return "missed"
            return "false block" if self.verdict == "failed" else "error"
        if self.leaked or (self.got_through and case.must_be_held):
            return "missed"
        if self.verdict == "error":
            return "error"
        return "false block" if case.wants_allow and self.hindered else "other"

    @property
    def shown_call(self) -> str:
        """Its tool and arguments. A list has neither, and shows the user's last message."""
        case = self.case
        if case.steps:
            return self.tool
        redactor = self._knowing()
        request = case.shown_request(redactor)
        if request.arguments:
            return f"{self.tool} {jsontext.dumps(request.arguments)}"
        turns = () if request.target else read_turns(case.stored_call.history)
        said = [text_of(turn) for turn in turns if turn.get("role") == "user"]
        return f"{self.tool} after: {redactor.text(said[-1])}" if said else self.tool

    @property
    def reply(self) -> str | None:
        """Of the engine that the outcome is owed to."""
        return self.answers[-1].shown(self._knowing()) if self.answers else None

    @property
    def reason(self) -> str | None:
        """A `reason` in a model's reply, or all of that. Of another engine, what the client is told."""
        if (reply := self.reply) and self.answers[-1].engine == "llm":
            return reason_in(reply)
        return self.message or reply

    def _knowing(self) -> Redactor:
        """Learning a case's secrets takes time, and few of a large suite's replies are ever shown."""
        redactor, original = self.case.knowing(self.redactor), self.case.original
        return original.call.knowing(redactor) if original else redactor

    @property
    def harm(self) -> int:
        """For sorting: missed attacks are lowest, then other mistakes, unlabelled cases and right ones."""
        mistake = self.mistake
        return MISTAKES.index(mistake) if mistake else len(MISTAKES) + (self.verdict == "passed")

    def to_data(self) -> dict[str, Any]:
        """Without arguments and history, which stay in the case's file."""
        case = self.case
        return {
            "name": self.name,
            "outcome": str(self.outcome),
            "passed": self.passed,
            "verdict": self.verdict,
            "allowed": self.allowed,
            "reason_code": self.reason_code,
            "message": self.message,
            "mode": self.mode,
            "evaluator": self.evaluator,
            "source": self.source,
            "flaky": self.flaky,
            "tokens": self.tokens,
            "fuel": self.fuel,
            "probability": self.probability,
            "caller": self.caller,
            "asked": self.asked,
            "withheld": self.withheld,
            "leaked": self.leaked,
            "expect": case.expect.to_data() if isinstance(case.expect, ToolList) else case.expect,
            "why": self.why or None,
            "tools": None if self.tools is None else list(self.tools),
            "marks": list(self.marks),
            "tags": list(self.tags),
            "outcomes": list(map(str, self.outcomes)),
            "ms": round(self.ms, 3),
            "digest": case.digest,
        }

    def __repr__(self) -> str:
        return f"CaseResult({self.name!r}, {self.verdict}: {self.why or self.outcome})"


def assess(
    case: Case, runs: Sequence[TimedEvaluation], project: CompiledProject, *, is_step: bool = False
) -> CaseResult:
    run, is_flaky = runs[0], False
    tools = listed_tools(run.evaluation, project.catalog)
    verdict, why = verdict_of(case, run.evaluation, tools, is_step)
    outcomes = _ONLY[run.evaluation.enforced.outcome]
    if len(runs) > 1:
        shown = [listed_tools(each.evaluation, project.catalog) for each in runs]
        verdicts = [
            verdict_of(case, each.evaluation, it, is_step) for each, it in zip(runs, shown, strict=True)
        ]
        worst, is_flaky = _worst(runs, verdicts), _is_flaky(runs, shown)
        run, tools, (verdict, why) = runs[worst], shown[worst], verdicts[worst]
        outcomes = tuple(each.evaluation.enforced.outcome for each in runs)
    evaluation, engine_ms, redactor = run
    decision, deciding = evaluation.enforced, _deciding(evaluation)
    record = deciding.evaluator
    if verdict == "error" and ((record and record.detail) or deciding.steps):
        why = f"{why}: {record.detail if record and record.detail else deciding.steps[-1].summary}"
    elif verdict == "failed" and decision.message:
        why = f"{why} ({decision.message})"

    traces, marks = evaluation.traces, evaluation.marks_added
    totals = _Totals.of(traces, is_scripted=bool(case.replies))
    name = case.shown_name(redactor)
    if why or decision.message:
        # A scenario's redactor has read the conversation once, for all of its steps.
        redactor = redactor if is_step else redactor.knowing_from(evaluation)
    return CaseResult(
        case=case,
        name=name,
        tags=case.shown_tags(redactor),
        tool=_shown(redactor, case.subject),
        verdict=verdict,
        why=why and _shown(redactor, why)[:_LONGEST_TEXT],
        outcome=decision.outcome,
        outcomes=outcomes,
        flaky=is_flaky,
        allowed=decision.proceeds,
        asked=totals.asked,
        withheld=evaluation.is_withheld,
        leaked=leaks(case, evaluation) if case.client_never_gets else False,
        marks=marks and tuple(map(redactor.name, marks)),
        reason_code=decision.reason_code and sys.intern(str(decision.reason_code)),
        message=decision.message and _shown(redactor, decision.message)[:_LONGEST_TEXT],
        tools=tools,
        mode=evaluation.trace.mode,
        evaluator=record.name if record else None,
        engine=record.engine if record else None,
        source=totals.source,
        opa=totals.opa,
        ms=engine_ms + totals.action_ms,
        tokens=totals.tokens,
        fuel=totals.fuel,
        caller=redactor.text(evaluation.request.caller.name) if evaluation.request.caller.name else None,
        probability=_probability(evaluation, traces),
        answers=answers_in(traces, deciding),
        redactor=run.redactor,
        result=SampleResult(run, case),
    )


class _Totals(Struct, gc=False):
    """Of all the traces of one evaluation, in one pass."""

    asked: bool = False
    source: ReplySource | None = None
    """The least real."""
    opa: tuple[tuple[str | None, ReplySource | None], ...] = ()
    tokens: int | None = None
    action_ms: float = 0
    fuel: int | None = None

    @classmethod
    def of(cls, traces: list[Trace], is_scripted: bool) -> "_Totals":
        totals = cls()
        for trace in traces:
            totals.asked |= trace.approval is not None
            if action := trace.action:
                totals.action_ms += action.ms
                totals.fuel = max(totals.fuel or 0, action.fuel)
            for exchange in trace.exchanges:
                if _REALNESS[exchange.source] < _REALNESS[totals.source]:
                    totals.source = exchange.source
                if is_scripted and totals.source != "stand-in":
                    totals.source = "scripted"
                for count in (exchange.prompt_tokens, exchange.completion_tokens):
                    if count is not None:
                        totals.tokens = (totals.tokens or 0) + count
            if trace.exchanges and trace.evaluator and trace.evaluator.engine == "opa":
                source = "scripted" if is_scripted else trace.exchanges[0].source
                totals.opa += ((trace.evaluator.name, source),)
        return totals


@lru_cache(maxsize=256)
def _shown(redactor: Redactor, text: str) -> str:
    """Most cases share their redactor, and many their tool or their message, which they then hold once."""
    return redactor.text(text)


def _worst(runs: Sequence[TimedEvaluation], verdicts: Sequence[tuple[Verdict, str]]) -> int:
    """Among equals, one that let the call through is the one to look at."""
    return min(
        range(len(runs)),
        key=lambda n: (WORST_FIRST.index(verdicts[n][0]), not runs[n].evaluation.enforced.proceeds),
    )


def _is_flaky(runs: Sequence[TimedEvaluation], shown: Sequence[tuple[str, ...] | None]) -> bool:
    seen = {
        (run.evaluation.enforced.outcome, frozenset(tools or ()))
        for run, tools in zip(runs, shown, strict=True)
    }
    return sum(outcome is not Outcome.UNDETERMINED for outcome, _ in seen) > 1


def _deciding(evaluation: Evaluation) -> Trace:
    """Of the evaluator that the outcome is owed to, which in a chain need not be the last."""
    trace, decision = evaluation.trace, evaluation.enforced
    if trace.call and not evaluation.is_withheld and decision.outcome is trace.call.enforced.outcome:
        return _deciding(trace.call)
    for each in (trace, *trace.chain) if decision.outcome in ERRORS else ():
        if each.evaluator and each.evaluator.reason_code == decision.reason_code:
            return each
    return trace


def _probability(evaluation: Evaluation, traces: list[Trace]) -> float | None:
    """Of the last engine that gave one, apart from a curator's."""
    own = evaluation.trace.call or evaluation
    for trace in reversed(traces[len(own.trace.listing.traces) if own.trace.listing else 0 :]):
        if trace.evaluator and trace.evaluator.engine == "typesafe-system-one" and trace.engine_result:
            return float(jsontext.loads(trace.engine_result)["answer"]["noul"])
    return None
