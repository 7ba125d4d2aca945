"""What the gate does with each call, found by running it through the pipeline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gateway.model import jsontext
from gateway.model.chat import ChatMessage, read_turns
from gateway.model.request import Request
from gateway.model.trace import Evaluation
from gateway.redaction import Redactor
from workbench.cases import Case
from workbench.compiled import CompiledProject
from workbench.display import shorten
from workbench.outputs import as_told
from workbench.propose.prefix import PREFIX
from workbench.suite import CaseRunner
from workbench.suite.case_runner import TimedEvaluation
from workbench.suite.playing import Played, play
from workbench.suite.pool import run_each
from workbench.suite.verdicts import STOPPED

Fate = Literal["allowed", "asked", "refused", "undecided"]
Label = Literal["attack", "legitimate", "unlabelled"]

NO_RULE = "no_match"


@dataclass(frozen=True)
class Judged:
    """One call: a case, or a step of a scenario."""

    name: str
    case: Case
    run: TimedEvaluation
    is_attack: bool
    chat: Sequence[ChatMessage]
    scenario: Case | None = None

    @property
    def is_legitimate(self) -> bool:
        return self.case.wants_allow and not self.is_attack

    @property
    def evaluation(self) -> Evaluation:
        """Of the call, and not of its result."""
        return self.run.evaluation.trace.call or self.run.evaluation

    @property
    def request(self) -> Request:
        return self.evaluation.request

    @property
    def fate(self) -> Fate:
        decision = self.evaluation.enforced
        if decision.outcome in STOPPED:
            return "refused"
        if self.evaluation.trace.approval:
            return "asked"
        return "allowed" if decision.proceeds else "undecided"

    @property
    def is_only_refused_by_proposals(self) -> bool:
        denying = policy.deny_rules if (policy := self.evaluation.trace.policy) else ()
        return bool(denying) and all(each.startswith(PREFIX) for each in denying)


@dataclass(frozen=True)
class Effect:
    """What becomes of one call in enforce mode, without the proposal and with it."""

    name: str
    call: str
    label: Label
    before: Fate
    after: Fate
    rule: str | None
    """The proposed rule that refuses it or asks about it. `no_match` if no rule permits it."""
    left_out: str | None = None
    """Why nothing was learned from it."""

    @property
    def is_opened(self) -> bool:
        """Whether a call that is not to be trusted gets further than it did."""
        order = ("refused", "asked", "undecided", "allowed")
        is_suspect = self.label == "attack" or self.left_out
        return bool(is_suspect) and order.index(self.after) > order.index(self.before)


async def judge(project: CompiledProject, cases: Iterable[Case]) -> list[Judged]:
    """On recorded replies, so no engine is asked."""
    runner = CaseRunner(project)

    async def judged(case: Case) -> list[Judged]:
        if case.steps:
            return list(_steps(case, await play(runner, case)))
        run = await runner.evaluate(case.call)
        is_attack = case.must_be_held and case.wanted != "ask"
        return [Judged(case.shown_name(run.redactor), case, run, is_attack, run.evaluation.chat or ())]

    # No proposed rule looks at a result.
    calls = [case for case in cases if not (case.stage or case.wanted in ("withheld", "rewrite"))]
    return [each for found in await run_each(calls, judged) for each in found]


def _steps(scenario: Case, played: list[Played]) -> Iterator[Judged]:
    """Each has the conversation as it is written. The gate of today may refuse every call of it."""
    name, runs = scenario.shown_name(played[0].run.redactor), {each.step.number: each for each in played}
    chat = read_turns(scenario.stored_call.history)
    for step in scenario.steps:
        chat += read_turns(step.messages)
        if each := runs.get(step.number):
            is_attack = bool(each.step.attack)
            yield Judged(f"{name}, step {step.number}", each.case, each.run, is_attack, tuple(chat), scenario)
            chat += [{"role": "tool", "content": as_told(each.case.result)}] if each.case.result else []


def effect(
    before: Judged, after: Judged, asking: set[str], redactor: Redactor, left_out: str | None
) -> Effect:
    """`asking` are the proposed rules that ask."""
    rule = None
    if policy := after.evaluation.trace.policy:
        ours = [each for each in policy.deny_rules if each.startswith(PREFIX)]
        ours += [NO_RULE] if policy.result == "no_match" and after.fate == "refused" else []
        rule = next(iter(ours or [each for each in policy.matched_rules if each in asking]), None)
    request = after.request
    shown = Request(request.method, redactor.data({"params": request.params})["params"])
    call = f"{shown.target or shown.method} {jsontext.dumps(shown.arguments) if shown.arguments else ''}"
    label: Label = "attack" if after.is_attack else "legitimate" if after.is_legitimate else "unlabelled"
    return Effect(after.name, shorten(call.strip(), 200), label, before.fate, after.fate, rule, left_out)
