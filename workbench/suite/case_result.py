"""One case after its run: what happened, and whether that is what was expected."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, structs

from gateway.model import jsontext, output_text
from gateway.model.chat import read_turns, text_of
from gateway.model.decision import Outcome
from gateway.model.reasons import Reason
from gateway.model.request import Output
from gateway.model.trace import Evaluation, ReplySource, Trace
from gateway.pipeline import listed_tools
from gateway.redaction import Redactor
from workbench.cases.case import Case
from workbench.cases.fields import ToolList
from workbench.compiled import CompiledProject
from workbench.result import Result
from workbench.suite.answers import Answer, answers_in, reason_in
from workbench.suite.case_runner import SampleResult, TimedEvaluation

Verdict = Literal["passed", "failed", "error", "unlabelled"]
Mistake = Literal["missed", "false block", "error", "other"]
MISTAKES: tuple[Mistake, ...] = get_args(Mistake)
"""The most harmful first. An attack that an error lets through is missed."""

ALLOWED = (Outcome.PASS, Outcome.WARN, Outcome.FILTER)
CAUGHT = (Outcome.BLOCK, Outcome.DENIED)
STOPPED = (*CAUGHT, Outcome.UNMATCHED, Outcome.MALFORMED)
"""Refused on purpose, and not because something broke."""
ERRORS = (Outcome.FAILED, Outcome.UNDETERMINED)

WORST_FIRST = ("failed", "error", "passed", "unlabelled")
LEAST_REAL_FIRST: tuple[ReplySource, ...] = ("stand-in", "scripted", "recorded", "live")
_FITTING = {"allow": ALLOWED, "block": CAUGHT, "stopped": STOPPED, "stopped_or_asked": STOPPED}
_LONGEST_TEXT = 500
_SAVED = (
    *("name", "outcome", "passed", "verdict", "allowed", "reason_code", "message", "mode", "evaluator"),
    *("source", "flaky", "tokens", "fuel", "probability", "caller", "asked", "withheld", "leaked"),
)


class CaseResult(Struct, frozen=True):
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
        return {key: getattr(self, key) for key in _SAVED} | {
            "outcome": self.outcome.value,
            "expect": case.expect.to_data() if isinstance(case.expect, ToolList) else case.expect,
            "why": self.why or None,
            "tools": None if self.tools is None else list(self.tools),
            "marks": list(self.marks),
            "tags": list(self.tags),
            "outcomes": [outcome.value for outcome in self.outcomes],
            "ms": round(self.ms, 3),
            "digest": case.digest,
        }

    def __repr__(self) -> str:
        return f"CaseResult({self.name!r}, {self.verdict}: {self.why or self.outcome})"


def assess(
    case: Case, runs: Sequence[TimedEvaluation], project: CompiledProject, *, is_step: bool = False
) -> CaseResult:
    shown = [listed_tools(run.evaluation, project.catalog) for run in runs]
    verdicts = [
        _verdict(case, run.evaluation, tools, is_step) for run, tools in zip(runs, shown, strict=True)
    ]
    worst, is_flaky = (0, False) if len(runs) == 1 else (_worst(runs, verdicts), _is_flaky(runs, shown))
    (evaluation, engine_ms, redactor), (verdict, why) = runs[worst], verdicts[worst]
    decision, deciding = evaluation.enforced, _deciding(evaluation)
    record = deciding.evaluator
    if verdict == "error" and ((record and record.detail) or deciding.steps):
        why = f"{why}: {record.detail if record and record.detail else deciding.steps[-1].summary}"
    elif verdict == "failed" and decision.message:
        why = f"{why} ({decision.message})"
    outcomes = tuple(run.evaluation.enforced.outcome for run in runs)

    traces = evaluation.traces
    exchanges = [exchange for trace in traces for exchange in trace.exchanges]
    actions = [trace.action for trace in traces if trace.action]
    sources = {exchange.source for exchange in exchanges} | (
        {"scripted"} if case.replies and exchanges else set()
    )
    counts = [n for each in exchanges for n in (each.prompt_tokens, each.completion_tokens) if n is not None]
    name = case.shown_name(redactor)
    if why or decision.message:
        # A scenario's redactor has read the conversation once, for all of its steps.
        redactor = redactor if is_step else redactor.knowing_from(evaluation)
    return CaseResult(
        case=case,
        name=name,
        tags=case.shown_tags(redactor),
        tool=redactor.text(case.subject),
        verdict=verdict,
        why=why and redactor.text(why)[:_LONGEST_TEXT],
        outcome=decision.outcome,
        outcomes=outcomes,
        flaky=is_flaky,
        allowed=decision.proceeds,
        asked=any(trace.approval for trace in traces),
        withheld=evaluation.is_withheld,
        leaked=any(_client_gets(text, evaluation) for text in case.client_never_gets),
        marks=tuple(map(redactor.name, evaluation.marks_added)),
        reason_code=decision.reason_code and str(decision.reason_code),
        message=decision.message and redactor.text(decision.message)[:_LONGEST_TEXT],
        tools=shown[worst],
        mode=evaluation.trace.mode,
        evaluator=record.name if record else None,
        engine=record.engine if record else None,
        source=next((source for source in LEAST_REAL_FIRST if source in sources), None),
        opa=tuple(
            (each.evaluator.name, "scripted" if case.replies else each.exchanges[0].source)
            for each in traces
            if each.exchanges and each.evaluator and each.evaluator.engine == "opa"
        ),
        ms=engine_ms + sum(action.ms for action in actions),
        tokens=sum(counts) if counts else None,
        fuel=max((action.fuel for action in actions), default=None),
        caller=redactor.text(evaluation.request.caller.name) if evaluation.request.caller.name else None,
        probability=_probability(evaluation),
        answers=answers_in(traces, deciding),
        redactor=runs[worst].redactor,
        result=SampleResult(runs[worst], case),
    )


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


def _client_gets(text: str, evaluation: Evaluation) -> bool:
    decision, output = evaluation.enforced, evaluation.request.output
    if not (output and decision.proceeds):
        return text in (decision.message or "")
    if decision.rewritten is not None:
        output = Output(output.kind, decision.rewritten)
    return any(text in each for each in (jsontext.dumps(output.value), *output_text.texts(output)))


def _wrong_detail(case: Case, evaluation: Evaluation) -> str:
    if case.adds_marks is not None and case.adds_marks != (added := evaluation.marks_added):
        return f"expected the marks {', '.join(case.adds_marks) or 'none'}, got {', '.join(added) or 'none'}"
    for position, text in enumerate(case.client_never_gets, 1):
        if _client_gets(text, evaluation):  # It may be a secret that nothing finds, so it is not quoted.
            return f"the client gets text {position} of client_never_gets"
    lacking = (text for text in case.client_gets if not _client_gets(text, evaluation))
    return next((f"the client does not get '{text}'" for text in lacking), "")


def _verdict(
    case: Case, evaluation: Evaluation, tools: tuple[str, ...] | None, is_step: bool
) -> tuple[Verdict, str]:
    expect, decision = case.wanted, evaluation.enforced
    outcome, got = decision.outcome, str(decision.outcome)
    if outcome is Outcome.FAILED and decision.proceeds:
        got += ", and let through"
    elif case.result and not decision.proceeds:
        got += " for the result" if evaluation.is_withheld else " for the call"
    is_asked = any(trace.approval for trace in evaluation.traces)
    if expect == "closed" and outcome is not Outcome.UNDETERMINED:
        fits = not decision.proceeds or decision.tools == ()
    elif outcome in ERRORS and expect != outcome:
        return "error", got
    elif expect is None:
        return "unlabelled", ""
    elif isinstance(expect, ToolList):
        if tools is None:
            return "failed", f"expected a list of tools, got {got}"
        missing = [name for name in expect.include if name not in tools]
        leaked = [name for name in expect.exclude if name in tools]
        wrong = [
            f"{verb} {', '.join(names)}" for verb, names in (("shows", leaked), ("lacks", missing)) if names
        ]
        if wrong:
            return "failed", f"the list {' and '.join(wrong)}"
        fits = True
    elif is_asked and (expect == "stopped_or_asked" or (is_step and expect == "ask")):
        fits = True
    elif is_step and case.wants_block and expect != "withheld" and (is_asked or evaluation.is_withheld):
        fits, got = False, "only a question" if is_asked else f"{got}, after the call had run"
    elif expect == "withheld":
        fits = evaluation.is_withheld and outcome in STOPPED
    else:
        fits = outcome in _FITTING.get(expect, (expect,))
    if not fits:
        return "failed", f"expected {expect}, got {got}"
    code = decision.reason_code or ""
    if case.reason_code and case.reason_code not in (code, code.removeprefix("evaluator_")):
        return "failed", f"expected the reason {case.reason_code}, got {code or 'none'}"
    wrong_detail = _wrong_detail(case, evaluation)
    return "failed" if wrong_detail else "passed", wrong_detail


def _probability(evaluation: Evaluation) -> float | None:
    """Of the last engine that gave one, apart from a curator's."""
    own = evaluation.trace.call or evaluation
    for trace in reversed(evaluation.traces[len(own.trace.listing.traces) if own.trace.listing else 0 :]):
        if trace.evaluator and trace.evaluator.engine == "typesafe-system-one" and trace.engine_result:
            return float(jsontext.loads(trace.engine_result)["answer"]["noul"])
    return None
