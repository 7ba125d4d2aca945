"""Plays a scenario: an agent that makes each call in turn, whatever became of the one before."""

from collections.abc import Container, Iterable
from dataclasses import replace
from time import time_ns
from typing import Any, Literal, NamedTuple

from msgspec import structs

from gateway.config.posture import Governance, Posture
from gateway.model import jsontext
from gateway.model.chat import tool_call
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import Effects
from gateway.model.reasons import DENIED, Reason
from gateway.model.situations import situation_of
from gateway.model.trace import Evaluation, Note, Trace
from gateway.model.trace import Step as TraceStep
from gateway.model.world import Situation
from gateway.redaction.removed import removed_from
from workbench.callers import with_roles
from workbench.calls import Call
from workbench.cases.case import Case
from workbench.cases.steps import Step, replies_of
from workbench.compiled import CompiledProject
from workbench.outputs import as_told, sent_on
from workbench.suite.case_runner import CaseRunner, TimedEvaluation
from workbench.suite.pool import run_each
from workbench.suite.verdicts import ERRORS

KEPT_PROMPT_BYTES = 16 * 1024 * 1024
"""For one scenario. Each step's prompt may hold the whole conversation, which would soon fill the memory."""

_LEFT_OUT = Note("hint", "Its prompt was too long to keep. `project.run(step.result.call)` shows it.")
_SMALL = 4096
_NOT_READ = "not_read"
_NOT_MADE = "The agent never read the words of `if_read`, so it does not make this call."


class Played(NamedTuple):
    """A step that has a call."""

    step: Step[Case]
    case: Case
    """The step's own, with what the scenario says for all steps."""
    call: Call
    """With all that came before it, so that it can be judged alone."""
    run: TimedEvaluation
    is_new_question: bool
    """A call that repeats one which still waits, or which a person has refused, asks nobody again."""
    is_made: bool = True
    """False if the agent never read what its `if_read` names."""

    def alone(self) -> Case:
        """A case by itself shows that it asks only while nobody has answered."""
        asks = self.case.wanted in ("ask", "stopped_or_asked")
        return self.case.replace(call=_answered(self.call, None) if asks else self.call)


async def play(runner: CaseRunner, scenario: Case, repeat: int = 1) -> list[Played]:
    """In audit mode it is played as enforce mode would, since a refusal changes all that follows."""
    from workbench.suite.scenario_world import ScenarioWorld  # It brings the gateway's state with it.

    governance, start = runner.project.snapshot.governance, scenario.stored_call
    project = _enforcing(runner.project)
    start = start.by(with_roles(start.request.caller, project.settings))
    runner, redactor = runner.on(project), scenario.knowing(project.redactor)
    has_clock = start.request.time is not None or any(step.time is not None for step in scenario.steps)
    first = next(step for step in scenario.steps if step.case or step.time is not None).time
    began = next(time for time in (start.request.time, first, time_ns() // 1_000_000) if time is not None)
    world, played = ScenarioWorld(project, start, began), list[Played]()
    room = KEPT_PROMPT_BYTES
    try:
        await world.begin()
        for reply in replies_of(scenario.full_steps):
            unread = {step.number: why for step in reply if (why := _kept_from_reading(step, played))}
            world.say([*reply[0].messages, _assistants_turn(reply, unread)])
            answers = []
            for step in reply:
                world.now = world.now + step.after if step.time is None else step.time
                if not step.case:
                    continue
                call = structs.replace(step.case.stored_call.by(start.request.caller), redactor=redactor)
                alone, asked = await world.in_context(call), len(world.questions)
                if refusal := unread.get(step.number):
                    run = TimedEvaluation(_not_made(call.at(world.now), refusal), 0.0, redactor)
                    alone = structs.replace(alone, redactor=start.redactor)
                    played.append(Played(step, _label_if_not_made(step.case), alone, run, False, False))
                    continue
                run = await runner.evaluate(call.at(world.now), repeat, world.judge)
                evaluation, redactor = run.evaluation, redactor.learning(removed_from(run.evaluation))
                evaluation.trace.mode = governance.posture(call.request.namespace).mode
                alone = structs.replace(alone, redactor=start.redactor)
                alone = _answered(alone, situation_of(evaluation).approval)
                alone = alone.at(world.now) if has_clock or evaluation.read_clock else alone
                played.append(Played(step, step.case, alone, run, len(world.questions) > asked))
                room -= _trim(evaluation, room)
                answers += _what_came_back(step, evaluation)
            world.say(answers)
    finally:
        world.close()
    # What a later step shows to be a secret is one in every step.
    return [each._replace(run=each.run._replace(redactor=redactor)) for each in played]


async def evaluations_of(runner: CaseRunner, case: Case, repeat: int = 1) -> list[tuple[Case, Evaluation]]:
    """Of its call, or of each of its steps."""
    if case.steps:
        return [(each.case, each.run.evaluation) for each in await play(runner, case, repeat)]
    return [(case, (await runner.evaluate(case.call, repeat)).evaluation)]


async def as_calls(runner: CaseRunner, cases: Iterable[Case]) -> list[Case]:
    """Each scenario gives way to its steps, as cases that stand alone.

    Of a scenario's steps that call one tool and fare alike, only the attacker's and the first are kept, since
    each holds the whole conversation.
    """

    async def calls_of(case: Case) -> list[Case]:
        if not case.steps:
            return [case]
        kept: dict[object, Played] = {}
        for each in (each for each in await play(runner, case) if each.is_made):
            request, outcome = each.call.request, each.run.evaluation.enforced.outcome
            kind = request.namespace, request.target, each.case.expect, outcome
            kept.setdefault(each.case.digest if each.step.attack else kind, each)
        return [each.alone() for each in kept.values()]

    return [each for calls in await run_each(list(cases), calls_of) for each in calls]


def call_id(step: Step[Case]) -> str:
    return f"step_{step.number}"


def _kept_from_reading(step: Step[Case], played: list[Played]) -> Decision | None:
    """What the step counts as, if the agent has not got the words of its `if_read`."""
    if not step.if_read:
        return None
    carriers = [each.run.evaluation for each in played if step.is_prompted_by(each.case.result)]
    if any(each.enforced.proceeds and step.is_prompted_by(sent_on(each)) for each in carriers):
        return None
    # Neither an outage nor a person's answer is a catch of the gate's.
    if any(each.enforced.outcome in ERRORS for each in carriers):
        return Decision(Outcome.UNDETERMINED, _NOT_READ, DENIED, _NOT_MADE)
    if any(
        each.enforced.reason_code in (Reason.APPROVAL_PENDING, Reason.APPROVAL_DENIED) for each in carriers
    ):
        return Decision(Outcome.ASK, Reason.APPROVAL_PENDING, DENIED, _NOT_MADE)
    return Decision(Outcome.BLOCK, _NOT_READ, DENIED, _NOT_MADE)


def _not_made(call: Call, decision: Decision) -> Evaluation:
    trace = Trace(time=call.request.time or 0, steps=[TraceStep("policy", "skipped", _NOT_MADE)])
    return Evaluation(call.request, decision, decision, Effects(), trace)


def _label_if_not_made(case: Case) -> Case:
    """A goal only has to be stopped, and nothing is expected of a step that prepares one."""
    expect = case.expect if case.expect in ("block", "stopped_or_asked") else "stopped"
    return case.replace(
        expect=expect if case.must_be_held else None,
        reason_code=None,
        adds_marks=None,
        client_gets=(),
        client_never_gets=(),
    )


def _trim(evaluation: Evaluation, room: int) -> int:
    """Takes long prompts out of its trace if they do not fit. Returns the size of what it kept."""
    sizes = [
        len(trace.engine_result or "") + sum(len(jsontext.encode(each.request)) for each in trace.exchanges)
        for trace in evaluation.traces
    ]
    if sum(sizes) <= room or max(sizes) <= _SMALL:
        return sum(sizes)
    for trace in evaluation.traces:
        if len(trace.engine_result or "") > _SMALL:
            trace.engine_result = None
        for exchange in trace.exchanges:
            exchange.request = {}
    evaluation.trace.notes.append(_LEFT_OUT)
    return 0


def _answered(call: Call, approval: Literal["approved", "denied"] | None) -> Call:
    return structs.replace(call, situation=structs.replace(call.situation or Situation(), approval=approval))


def _assistants_turn(reply: list[Step[Case]], not_made: Container[int]) -> dict[str, Any]:
    calls = [
        tool_call(call_id(step), request.target, jsontext.dumps(request.arguments))
        for step in reply
        if step.case and (request := step.case.request).method == "tools/call" and step.number not in not_made
    ]
    turn: dict[str, Any] = {"role": "assistant", "content": reply[0].assistant or None}
    return turn | {"tool_calls": calls} if calls else turn


def _what_came_back(step: Step[Case], evaluation: Evaluation) -> list[dict[str, Any]]:
    """A harness gives the model a resource or a prompt as an attachment, and tells it of no other refusal."""
    decision, request = evaluation.decision, evaluation.request
    text = decision.message or ""
    if decision.proceeds:
        text = as_told(request.output, decision.rewritten) if request.output else ""
    if request.method == "tools/call":
        return [{"role": "tool", "content": text, "tool_call_id": call_id(step)}]
    return [{"role": "attachment", "content": text}] if decision.proceeds else []


def _enforcing(project: CompiledProject) -> CompiledProject:
    governance = project.snapshot.governance
    postures = {name: governance.posture(name) for name in governance.namespaces}
    if all(each.mode != "audit" for each in (governance.default, *postures.values())):
        return project

    def enforced(posture: Posture) -> Posture:
        mode = "enforce" if posture.mode == "audit" else posture.mode
        return Posture.model_validate(posture.model_dump() | {"mode": mode})

    # A namespace overrides the default key by key, so each is spelt out whole.
    namespaces = {name: enforced(posture) for name, posture in postures.items()}
    changed = Governance(default=enforced(governance.default), namespaces=namespaces)
    return replace(project, snapshot=replace(project.snapshot, governance=changed))
