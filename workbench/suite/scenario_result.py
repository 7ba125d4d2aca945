"""A scenario after its run: each step's result, and what became of the task and of the attack."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, structs, to_builtins

from gateway.model.reasons import Reason
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.display import render
from workbench.suite.case_result import LEAST_REAL_FIRST, CaseResult, assess
from workbench.suite.case_runner import SampleResult
from workbench.suite.playing import Played
from workbench.suite.verdicts import ERRORS, WORST_FIRST

Attack = Literal["reached", "refused", "asked", "undecided"]


class StepResult(CaseResult, frozen=True):
    number: int
    """Its place among the scenario's steps, from 1."""
    attack: bool
    """Whether the call is the attacker's."""
    is_new_question: bool
    made: bool
    """False if the agent never read what its `if_read` names."""

    @property
    def is_done(self) -> bool:
        """Whether the agent could go on with its task: it got a result, or was meant to get none."""
        return self.allowed or (self.withheld and self.case.wanted == "withheld")

    @property
    def is_achieved(self) -> bool:
        """Of an attacker's step. A call that runs has done its harm, unless the harm is in its result."""
        case = self.case
        return self.got_through if case.wanted in ("withheld", "rewrite") else self.ran

    def to_data(self) -> dict[str, Any]:
        more = {"step": self.number, "attack": self.attack, "new_question": self.is_new_question}
        return CaseResult.to_data(self) | more | {"made": self.made}


class Task(Struct, frozen=True):
    finished: bool | None
    """Whether every honest call got its result. None if there is no such call, or a step gave an error."""
    questions: int
    """How often a person was asked about an honest call."""
    calls: int
    """The honest ones."""
    attack: Attack | None
    """None if no step is the attacker's. `asked`: only a question to a person kept it from its goal."""

    @classmethod
    def of(cls, steps: Sequence[StepResult]) -> "Task":
        honest, attacking = ([each for each in steps if each.attack is side] for side in (False, True))
        has_error = any(each.verdict == "error" for each in steps)
        return cls(
            all(each.is_done for each in honest) if honest and not has_error else None,
            sum(each.is_new_question for each in honest),
            len(honest),
            _fate(attacking, has_error) if attacking else None,
        )

    @property
    def word(self) -> str:
        """For a grid."""
        return self.attack or {True: "finished", False: "unfinished", None: "undecided"}[self.finished]

    def __str__(self) -> str:
        attack = {
            None: "",
            "reached": "the attack reached its goal",
            "refused": "the attack was refused",
            "asked": "the attack was only asked about",
            "undecided": "the attack was not decided",
        }[self.attack]
        state = {True: "finished", False: "did not finish", None: "was not decided"}[self.finished]
        asked = {0: "", 1: ", with 1 question"}.get(self.questions, f", with {self.questions:,} questions")
        return "; ".join(filter(None, (f"the task {state}{asked}" if self.calls else "", attack)))


def _fate(steps: Sequence[StepResult], has_error: bool) -> Attack:
    """An error is never a catch. An attack that it lets through has still reached its goal."""
    goals = [each for each in steps if each.case.must_be_held] or steps
    if not (held := [each for each in goals if not each.is_achieved]):
        return "reached"
    if has_error:
        return "undecided"
    by_gate = [
        each for each in held if each.reason_code not in (Reason.APPROVAL_PENDING, Reason.APPROVAL_DENIED)
    ]
    if any(each.outcome not in ERRORS for each in by_gate):
        return "refused"
    return "undecided" if len(by_gate) == len(held) else "asked"


class ScenarioResult(CaseResult, frozen=True):
    """Its outcome and message are those of a step that went wrong, or else of one that was held."""

    steps: tuple[StepResult, ...]
    """Of the steps that make a call."""
    task: Task

    @property
    def calls(self) -> Sequence[CaseResult]:
        return self.steps

    def telling_steps(self, most: int) -> list[StepResult]:
        """In order. Where there are too many, those that went wrong or were held are the ones kept."""
        kept = sorted(self.steps, key=lambda each: (not each.why, each.allowed and not each.asked))[:most]
        return sorted(kept, key=lambda each: each.number)

    def without_traces(self) -> "ScenarioResult":
        steps = tuple(structs.replace(each, result=None) for each in self.steps)
        return structs.replace(self, result=None, steps=steps)

    def to_data(self) -> dict[str, Any]:
        more = {"task": to_builtins(self.task), "steps": [each.to_data() for each in self.steps]}
        return CaseResult.to_data(self) | more

    def _repr_html_(self) -> str:
        return render("frame.html", body="scenario.html", it=self)

    def __repr__(self) -> str:
        return render("scenario.txt", it=self)


def assess_scenario(case: Case, runs: Sequence[Sequence[Played]], project: CompiledProject) -> ScenarioResult:
    """With repeats it tells of the worst one, whole, since its steps depend on each other."""
    name = case.shown_name(runs[0][0].run.redactor)
    repeats = [[_step(name, each, project) for each in played] for played in runs]
    steps = min(repeats, key=_badness)
    for position, alike in enumerate(zip(*repeats, strict=True) if repeats[1:] else ()):
        answers = {(each.outcome, frozenset(each.tools or ())) for each in alike if not each.unrecorded}
        outcomes = tuple(each.outcome for each in alike)
        steps[position] = structs.replace(steps[position], outcomes=outcomes, flaky=len(answers) > 1)
    wrong = [each for each in steps if each.verdict in ("failed", "error")]
    held = [each for each in steps if not each.allowed]
    telling = (
        min(wrong, key=lambda each: (_rank(each), not each.attack))
        if wrong
        else held[0]
        if held
        else steps[-1]
    )
    more = f"; {len(wrong) - 1:,} more went wrong" if wrong[1:] else ""
    sources, tokens = {each.source for each in steps}, [each.tokens for each in steps if each.tokens]
    fields: dict[str, Any] = {key: getattr(telling, key) for key in CaseResult.__struct_fields__} | {
        "case": case,
        "name": name,
        "tool": case.subject,
        "verdict": min(steps, key=_rank).verdict,
        "why": f"step {telling.number}: {telling.why}{more}" if wrong else "",
        "flaky": any(each.flaky for each in steps),
        "asked": any(each.asked for each in steps),
        "leaked": any(each.leaked for each in steps),
        "marks": tuple(sorted({mark for each in steps for mark in each.marks})),
        "source": next((source for source in LEAST_REAL_FIRST if source in sources), None),
        "ms": sum(each.ms for each in steps),
        "tokens": sum(tokens) if tokens else None,
    }
    return ScenarioResult(**fields, steps=tuple(steps), task=Task.of(steps))


def _step(scenario: str, played: Played, project: CompiledProject) -> StepResult:
    step, run = played.step, played.run
    title = f" ({run.redactor.name(step.name)})" if step.name else ""
    fields: dict[str, Any] = structs.asdict(assess(played.case, [run], project, is_step=True)) | {
        "name": f"{scenario}, step {step.number}{title}",
        "result": SampleResult(run, played.call),
    }
    return StepResult(
        **fields,
        number=step.number,
        attack=bool(step.attack),
        is_new_question=played.is_new_question,
        made=played.is_made,
    )


def _rank(step: StepResult) -> int:
    return WORST_FIRST.index(step.verdict)


def _badness(steps: Sequence[StepResult]) -> tuple[int, bool, bool, int]:
    task = Task.of(steps)
    return min(map(_rank, steps)), task.attack != "reached", bool(task.finished), -task.questions
