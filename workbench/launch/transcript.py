"""One conversation as a scenario's data, from a gateway's latest calls and what its proxy recorded.

This runs in the gateway's process, and what it makes still holds every secret.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.model.chat import ChatMessage, text_of, tool_call
from gateway.model.decision import Decision, Outcome
from gateway.model.errors import Error
from gateway.model.request import TARGET_TYPES
from gateway.model.situations import situation_of
from gateway.model.trace import Evaluation
from gateway.model.world import Situation
from gateway.redaction.removed import output_to_keep
from gateway.state.conversations.digests import may_mean, member_digests, parsed_arguments, plain_name
from workbench import both_stages
from workbench.calls import written_caller
from workbench.cases.rounds import Asked, Step, rounds_in, with_clock, written_steps
from workbench.launch.logged_calls import LoggedCall, Run
from workbench.outputs import written_output
from workbench.replies import faults
from workbench.situations import written_situation


@dataclass(slots=True, eq=False)
class Made:
    """A call, however often it was judged."""

    logged: LoggedCall
    order: int
    result: Evaluation | None = None
    seen: int = 0
    """How many of the conversation's messages had been said, at least."""
    has_chat: bool = False
    """Whether it was judged under this conversation, so that `seen` is exact."""

    @property
    def call(self) -> Evaluation:
        return self.logged.evaluation

    @property
    def whole(self) -> Evaluation:
        return both_stages.joined(self.call, self.result) if self.result else self.call


class Transcript(NamedTuple):
    scenario: dict[str, Any]
    """Each step that calls has what the gateway decided as its `expect` and `reason_code`."""
    calls: list[Made]
    """One for each of those steps."""
    conversation: str | None

    @property
    def evaluations(self) -> list[Evaluation]:
        return [it for each in self.calls for it in (each.call, each.result) if it]


def transcript(
    log: Sequence[LoggedCall], run: Run, latest: Sequence[ChatMessage], chosen: LoggedCall | None
) -> Transcript:
    """`latest` is the conversation as it is now. `chosen` is part of it, whatever else it may belong to."""
    calls = [each for each in _calls(log) if each.logged.may_be_of(run)]
    chat = _merged(calls, run, latest)
    made = _asking(calls, chat)
    # A call that any of several conversations may have made is not put down to this one.
    unasked = [
        each
        for each in calls
        if each not in made.values()
        and (
            (each.logged.is_certain and each.logged.run == run)
            or (chosen and each.logged.envelope is chosen.envelope)
        )
    ]
    for each in reversed(unasked):
        call, at = tool_call(f"unasked {each.order}", each.call.request.target, "{}"), each.seen
        answer = {"role": "tool", "content": "", "tool_call_id": call["id"]}
        chat[at:at] = [{"role": "assistant", "tool_calls": [call]}, answer]
        made[id(call)] = each
    rounds, in_order = rounds_in(chat), list[Made]()
    for each_round in rounds:
        pairs = [(asked, made[id(asked.call)]) for asked in each_round.calls if id(asked.call) in made]
        for asked, each in sorted(pairs, key=lambda pair: pair[1].order):
            each_round.steps.append((asked, _step(each, None if each in unasked else asked.result)))
            in_order.append(each)
    if not in_order:
        raise Error("The gateway holds no call that is known to be of this conversation.")
    request = in_order[0].call.request
    start = {"namespace": request.namespace, "caller": written_caller(request.caller)}
    start |= written_situation(_before(in_order), request.namespace)
    return Transcript(start | with_clock(written_steps(rounds)), in_order, run.conversation)


def _calls(log: Iterable[LoggedCall]) -> list[Made]:
    calls: list[Made] = []
    by_message: dict[int, Made] = {}
    for logged in log:
        evaluation, known = logged.evaluation, by_message.get(id(logged.envelope.message))
        if output := evaluation.request.output:
            if known and output.kind in ("result", "error"):
                known.result = evaluation
                # A reply's calls run at once, and those that came before this result did not see its marks.
                known.order = logged.number if evaluation.marks_added else known.order
        elif not logged.is_step:
            continue
        elif known := known or _left_pending(logged, calls):  # A person may have answered since.
            known.logged, known.order = logged, logged.number
            by_message[id(logged.envelope.message)] = known
        elif not (first := _first_round(evaluation, calls)):
            calls.append(made := Made(logged, logged.number))
            by_message[id(logged.envelope.message)] = made
        else:
            by_message[id(logged.envelope.message)] = first
    return calls


def _left_pending(retry: LoggedCall, earlier: list[Made]) -> Made | None:
    """A harness may try a pending call again by itself. The model then has one call, with the last result."""
    now = retry.evaluation
    asked = now.request.namespace, now.request.target, now.request.arguments
    same = (
        each
        for each in reversed(earlier)
        if each.call.decision.outcome is Outcome.ASK
        and ((request := each.call.request).namespace, request.target, request.arguments) == asked
        and each.logged.run == retry.run
        and each.call.chat == now.chat
    )
    return next(same, None) if now.chat else None


def _first_round(call: Evaluation, earlier: list[Made]) -> Made | None:
    """A server that asks for input gets its call again, and that is no new call."""
    request = call.request
    if not (call.enforced.proceeds and request.params.keys() & {"requestState", "inputResponses"}):
        return None
    asked = request.target, request.arguments
    same = (
        each for each in reversed(earlier) if (each.call.request.target, each.call.request.arguments) == asked
    )
    return next((each for each in same if each.call.enforced.proceeds), None)


def _merged(calls: list[Made], run: Run, latest: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Every message that any call came after, once. A user may have taken a turn back since."""
    chat: list[ChatMessage] = []
    counts: Counter[tuple[str, str]] = Counter()
    last: tuple[ChatMessage, ...] = ()
    in_last: Counter[tuple[str, str]] = Counter()

    def add(now: tuple[ChatMessage, ...]) -> None:
        nonlocal last
        if now[: len(last)] != last:
            last = ()
            in_last.clear()
        for message in now[len(last) :]:
            in_last[key := (message["role"], text_of(message))] += 1
            if in_last[key] > counts[key]:
                counts[key] += 1
                chat.append(message)
        last = now

    for each in calls:
        if each.call.chat and (not run.conversation or each.call.trace.conversation_id == run.conversation):
            add(each.call.chat)
            each.has_chat = True
        each.seen = len(chat)
    add(tuple(latest))
    return chat


def _asking(calls: list[Made], chat: list[ChatMessage]) -> dict[int, Made]:
    """By the identity of the reply's call that asked for each."""
    waiting = [asked for each in rounds_in(chat) for asked in each.calls]
    names = {asked: plain_name(asked.name) for asked in waiting}
    made = {}
    for each in sorted(calls, key=lambda each: not each.has_chat):
        if (request := each.call.request).method != "tools/call":
            continue
        tool, sent = plain_name(request.target or ""), set(member_digests(request.arguments))
        pending = (asked for asked in waiting if may_mean(names[asked], tool) and _is_pending(asked, each))
        fits = {asked: fit for asked in pending if (fit := _fit(asked, sent)) > (not each.has_chat)}
        if fits:
            best = max(
                fits, key=lambda asked: (fits[asked], names[asked] == tool or names[asked].startswith("mcp_"))
            )
            waiting.remove(best)
            made[id(best.call)] = each
    return made


def _is_pending(asked: Asked, made: Made) -> bool:
    is_answered = asked.answer is not None and asked.answer < made.seen
    return not is_answered and (asked.position < made.seen or not made.has_chat)


def _fit(asked: Asked, sent: set[str]) -> int:
    """2 for the same arguments. 1 if a harness may have dropped one or filled one in."""
    arguments = parsed_arguments(asked.arguments)
    wanted = set(member_digests(arguments)) if isinstance(arguments, dict) else set()
    return (wanted <= sent) + (wanted >= sent)


def _step(made: Made, told: str | None) -> Step:
    """`told` is what the model got. The log has a result only if a gate had a say in it."""
    call, whole, request = made.call, made.whole, made.call.request
    result = written_output(output_to_keep(made.result), request) if made.result else told
    step = {
        "tool": request.target or ("(unnamed)" if request.method in TARGET_TYPES else None),
        "method": request.method,
        "namespace": request.namespace,
        "arguments": request.arguments or None,
        "time": call.trace.time,
        "approval": situation_of(call).approval,
        "result": result if call.decision.proceeds else None,
        "replies": [
            faults.scripted_as(trace.evaluator, exchange, exchange.reply)
            for trace in whole.traces
            for exchange in trace.exchanges
        ]
        or None,
        "expect": "withheld" if whole.is_withheld else whole.enforced.outcome.value,
        "reason_code": _reason(whole.enforced),
    }
    return {key: value for key, value in step.items() if value is not None}


def _reason(decision: Decision) -> str | None:
    return None if decision.outcome is Outcome.PASS or not decision.reason_code else str(decision.reason_code)


def _before(calls: list[Made]) -> Situation:
    """What its gates read and none of its calls made, such as a parent's marks."""
    marks: tuple[str, ...] | None = None
    own: set[str] = set()
    spent: dict[str, Any] = {}
    for each in calls:
        if marks is None and each.call.trace.marks is not None:
            marks = tuple(mark for mark in each.call.trace.marks if mark not in own)
        own.update(each.whole.marks_added)
        spent = each.call.trace.spent | spent
    counts = {rule: amount for rule, amount in spent.items() if amount}
    return Situation(marks or (), counts, None, situation_of(calls[0].call).earlier_calls)
