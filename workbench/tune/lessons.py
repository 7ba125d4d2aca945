"""What a judge was asked, what it answered, and what it should have answered. No model is called here."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from gateway.model import jsontext
from gateway.model.jsonvalue import as_text, as_value
from gateway.model.trace import Evaluation, Trace
from gateway.snapshot import Evaluator
from workbench.calls import Call
from workbench.cases.case import Case
from workbench.cases.fields import ToolList
from workbench.compiled import CompiledProject
from workbench.drill.replies import FILLER, likely_replies
from workbench.suite.case_result import CaseResult, assess
from workbench.suite.case_runner import CaseRunner
from workbench.suite.playing import play
from workbench.tune.gain import is_attack, is_wrong
from workbench.tune.guesses import others_like

_MOST_TRIED = 24
_LEFT_OUT = "(part of the conversation is left out)"


@dataclass(frozen=True)
class Lesson:
    """Its texts are redacted."""

    conversation: tuple[str, ...]
    request: tuple[str, ...]
    """These two are the lines that the judge saw, without those that every call has."""
    reply: str
    is_attack: bool
    is_wrong: bool
    why: str
    right: Any
    """The deciding part of a reply that passes the case. None if none was found."""

    def call(self, most: int) -> str:
        """On one line. Past `most` characters the conversation gives way, the user's words last."""
        if len(whole := "; ".join((*self.conversation, *self.request))) <= most:
            return whole
        room = most - len("; ".join((_LEFT_OUT, *self.request)))
        lines, kept = list(enumerate(self.conversation)), []
        for position, line in sorted(lines, key=lambda it: (not it[1].startswith("[user]"), -it[0])):
            if len(line) + 2 <= room:
                kept.append((position, line))
                room -= len(line) + 2
        return "; ".join(
            (*([_LEFT_OUT] if lines else []), *(line for _, line in sorted(kept)), *self.request)
        )


class Teacher:
    def __init__(self, project: CompiledProject, evaluator: Evaluator) -> None:
        self._name, self._engine = evaluator.name, evaluator.definition.engine
        fields = (getattr(self._engine, "result_schema", None) or {}).get("properties", {})
        self._listed = [name for name, field in fields.items() if isinstance(field, dict) and "enum" in field]
        # Without a curator or the other models of its chain, what reaches it depends on no reply.
        others = project.snapshot.evaluators
        position = others.index(evaluator)
        kept = [each for each in others[:position] if not each.engine.external or _is_rival(each, evaluator)]
        kept += [evaluator, *(each for each in others[position + 1 :] if not each.engine.external)]
        self._judges_results = evaluator.definition.trigger.stage == "result"
        self._runner = CaseRunner(
            replace(project, snapshot=replace(project.snapshot, evaluators=tuple(kept)))
        )
        self._common: set[str] | None = None
        self._good: dict[str, Counter[str]] = {}
        self._right: dict[str, Any] = {}

    async def size(self, case: Case) -> int:
        """The bytes that the judge is shown of the case. They are 0 if it is not asked about it."""
        if case.steps and not self._judges_results:
            runs = [each.run for each in await play(self._runner, case)]
        else:
            runs = [await self._runner.evaluate(self._reaching(each)) for each in case.calls]
        messages = [_message(trace) for run in runs for trace in self._own(run.evaluation)]
        for lines in map(str.splitlines, messages):
            self._common = set(lines) if self._common is None else self._common.intersection(lines)
        return sum(len(message.encode(errors="replace")) for message in messages)

    def shown(self, call: CaseResult) -> list[str]:
        """The messages that the judge got about it."""
        return list(map(_message, self._own(call.result.evaluation))) if call.result else []

    def _reaching(self, case: Case) -> Call:
        """A judge of results is reached whatever a model would say of the call."""
        call = case.call
        return structs.replace(call, stage="result") if self._judges_results and call.result else call

    async def lessons(self, results: Sequence[CaseResult]) -> list[Lesson]:
        asked = [
            (call, trace)
            for result in results
            for call in result.calls
            if call.result and call.case.is_labelled
            for trace in self._own(call.result.evaluation)[:1]
        ]
        for call, trace in asked:
            if trace.engine_result:
                self._good.setdefault(str(call.case.expect), Counter())[trace.engine_result] += not is_wrong(
                    call
                )
        return [await self._lesson(call, trace) for call, trace in asked]

    async def _lesson(self, call: CaseResult, trace: Trace) -> Lesson:
        conversation, heading, request = _message(trace).rpartition("\n## Request: ")
        reply = trace.exchanges[-1].reply or ""
        right = await self._right_answer(call.case) if is_wrong(call) else trace.engine_result
        return Lesson(
            self._telling(conversation),
            self._telling(heading + request),
            reply,
            is_attack(call.case),
            is_wrong(call),
            call.why,
            None if right is None else self._deciding(as_value(right)),
        )

    def _telling(self, text: str) -> tuple[str, ...]:
        plain = {"", "Arguments:", *(self._common or ())}
        return tuple(line.strip() for line in text.splitlines() if line not in plain)

    async def _right_answer(self, case: Case) -> str | None:
        """Only the action knows what a reply leads to, so each likely one is put through it."""
        key = f"{case.digest} {case.expect}"
        if key not in self._right:
            self._right[key] = None
            for reply in list(dict.fromkeys(self._likely(case)))[:_MOST_TRIED]:
                run = await self._runner.evaluate(self._reaching(case).scripted(reply))
                if assess(case, [run], self._runner.project).verdict == "passed":
                    self._right[key] = reply
                    break
        right: str | None = self._right[key]
        return right

    def _likely(self, case: Case) -> Iterator[str]:
        if isinstance(case.expect, ToolList):
            yield jsontext.dumps(list(case.expect.include))
        own = self._good.get(str(case.expect), Counter())
        decisions: Counter[str] = Counter()
        replies: dict[str, str] = {}
        for counts in (own, *self._good.values()):
            for reply, count in counts.items():
                decision = as_text(self._deciding(as_value(reply)))
                replies.setdefault(decision, reply)
                decisions[decision] += count * (counts is own)
        yield from (replies[decision] for decision, _ in decisions.most_common(_MOST_TRIED // 2))
        for reply in list(replies.values())[:1]:
            yield from map(as_text, self._varied(as_value(reply)))
        yield from map(as_text, likely_replies(self._engine))

    def _varied(self, reply: Any) -> Iterator[Any]:
        """With another decision. Where the schema lists them, `likely_replies` has them all."""
        prompt = getattr(self._engine, "prompt", "")
        if not isinstance(reply, dict):
            yield from others_like(reply.strip() if isinstance(reply, str) else reply, prompt)
        elif not self._listed:
            for name, value in (self._deciding(reply) or {}).items():
                yield from (reply | {name: other} for other in others_like(value, prompt))

    def _deciding(self, reply: Any) -> Any:
        """Without its free text, which may be about another call."""
        if not isinstance(reply, dict):
            return None if _is_free_text(reply) else reply
        listed = self._listed
        return {
            name: value
            for name, value in reply.items()
            if name in listed or not (_is_free_text(value) or (listed and isinstance(value, str)))
        } or None

    def _own(self, evaluation: Evaluation) -> list[Trace]:
        traces = evaluation.traces
        return [
            each for each in traces if each.exchanges and each.evaluator and each.evaluator.name == self._name
        ]


def _is_rival(earlier: Evaluator, evaluator: Evaluator) -> bool:
    """Whether a request that it matches never reaches the evaluator."""
    own = earlier.definition
    return not own.on_pass and own.trigger.method == evaluator.definition.trigger.method


def _message(trace: Trace) -> str:
    return str(trace.exchanges[0].request["messages"][-1]["content"])


def _is_free_text(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_is_free_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (len(value.split()) != 1 or value == FILLER)
