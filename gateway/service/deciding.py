"""One request at the live gateway: evaluating it, and committing its effects while they still hold."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from msgspec import Struct, structs

from gateway.mcp import Envelope
from gateway.model.caller import Caller
from gateway.model.catalog import Catalog
from gateway.model.decision import Outcome
from gateway.model.links import linked_uris
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Output
from gateway.model.situations import after
from gateway.model.trace import Evaluation
from gateway.model.world import FixedWorld, Situation, World
from gateway.pipeline import (
    AskingOnce,
    Ports,
    evaluate,
    judges_outputs,
    leaves_alone,
    reads_effects,
    unfinished,
)
from gateway.redaction import Redactor
from gateway.service.approving import advised
from gateway.service.effects import Stale
from gateway.service.view import View
from gateway.state import Conflict, NotFound, Unavailable
from gateway.state.conversations.records import CuratedList

_MOST_TRIES = 20
_USER = "user of "
"""No approver's name has a space."""


class Sample(NamedTuple):
    """What an operator's own call is judged with."""

    chat: Sequence[Any]
    time: int | None
    caller: Caller | None = None
    situation: Situation | None = None

    @property
    def is_staged(self) -> bool:
        """Whether it brings its own past. Then its effects hold for nobody else."""
        return bool(self.chat) or self.situation is not None


class Decided(Struct):
    """Implements `gateway.mcp.Judged`."""

    evaluation: Evaluation
    catalog: Catalog
    view: View
    sample: Sample | None
    judge: "Judge"

    @property
    def judges_outputs(self) -> bool:
        return judges_outputs(self.view.request, self.view.snapshot, self.catalog)

    async def judge_output(self, output: Output) -> Evaluation | None:
        request = structs.replace(self.view.request, output=output)
        if not self.sample and leaves_alone(request, self.view.snapshot, self.catalog, self.judge.redactor()):
            return None
        effects = replace(self.view.effects, request=request)
        view = structs.replace(self.view, request=request, effects=effects)
        if (sample := self.sample) and sample.is_staged:  # It commits nothing, so its marks are carried over.
            sample = sample._replace(situation=after(sample.situation or Situation(), self.evaluation))
        return (await self.judge.decide_output(view, sample)).evaluation

    async def is_answered_in_time(self, seconds: float | None = None) -> bool:
        record, question = self.evaluation.trace.approval, self.evaluation.effects.question
        if self.sample or not (record and record.id and question and (seconds or question.wait_seconds)):
            return False
        return await self.view.effects.ledger.answered(record.id, seconds or question.wait_seconds)

    @property
    def open_to_user(self) -> str | None:
        """The question must be the user's both as it was first put, and as the call is judged now."""
        record = self.evaluation.trace.approval
        if self.sample or not (record and record.id and record.who == "user"):
            return None
        with suppress(NotFound):
            if (
                question := self.view.effects.ledger.question(record.id).asked.question
            ) and question.who == "user":
                return record.id
        return None

    async def answer_as_user(self, approves: bool) -> bool:
        if not (id := self.open_to_user):
            return False
        caller = self.view.request.caller.name
        try:
            await self.judge.answer(id, approves, _USER + (caller or "the anonymous caller"))
        except Conflict:
            return True
        except (NotFound, Unavailable):
            return False
        return True

    def note_error(self, message: str) -> None:
        if self.judge.on_error:
            self.judge.on_error(self.view.envelope, message)

    async def note_links(self, forward: str, result: dict[str, Any]) -> None:
        if uris := linked_uris(result):
            await self.view.note_links(forward, uris)

    async def expect_round(self, state: object) -> None:
        effects, view = self.evaluation.effects, self.view
        if (effects.counts or effects.uses) and view.matched:
            with suppress(Unavailable):  # The next round is then counted, and asked about, again.
                await view.effects.expect_round(view.matched, state)


@dataclass(slots=True)
class Judge:
    ports: Ports
    is_current: Callable[[View], bool]
    """Whether its revision is still the active one."""
    report: Callable[[Evaluation, Envelope], Awaitable[Evaluation]]
    """Audits it, and returns the evaluation to act on."""
    redactor: Callable[[], Redactor]
    """It knows the gateway's own credentials."""
    answer: Callable[[str, bool, str], Awaitable[object]]
    """Stores and audits the answer to an approval: its id, whether it approves, and who says so."""
    on_error: Callable[[Envelope, str], None] | None = None

    async def decide(self, look: Callable[[], Awaitable[View]], sample: Sample | None) -> Decided:
        """`look` gives the world as it is now."""
        ports, tries = self.ports, 0
        while True:
            view, tries = await look(), tries + 1
            request, snapshot = view.request, view.snapshot
            if tries > 1 or request.output or reads_effects(request, snapshot, view.catalog):
                await view.effects.catch_up()
            if snapshot.has_effects and tries == 1:  # A second try need not pay the judge again.
                ports = structs.replace(ports, outbound=AskingOnce(ports.outbound))
            if request.output:
                ports = structs.replace(ports, redactor=self.redactor())
            world: World = view
            if sample and sample.is_staged:
                world = FixedWorld.with_chat(
                    view.live.discovered, request.namespace, sample.chat, sample.situation
                )
            evaluation = await evaluate(request, snapshot, world, ports)
            made = view.lists_made(evaluation)
            had_marks = bool(request.output) and _has_its_marks(evaluation, view)
            try:
                if world is view and (made or snapshot.has_effects):
                    await self._commit(evaluation, view, made)
            except Stale:
                if tries < _MOST_TRIES:
                    continue
                cause = "its marks or the revision changed each time that it was judged"
                evaluation = unfinished(evaluation, Failure(Reason.STATE_UNAVAILABLE, cause))
            except Unavailable as error:
                evaluation = unfinished(evaluation, Failure(Reason.STATE_UNAVAILABLE, str(error)))
            if not (evaluation.decision.proceeds or request.output or evaluation.trace.approval):
                await view.note_refusal()
            if evaluation.trace.marks and view.matched and not evaluation.enforced.proceeds:
                evaluation.trace.notes.append(view.effects.whose_marks(view.matched))
            if not _is_routine(evaluation, had_marks, sample):
                evaluation = await self.report(advised(view.effects, evaluation, view.matched), view.envelope)
            return Decided(evaluation, view.catalog_after(made), view, sample, self)

    async def decide_output(self, view: View, sample: Sample | None) -> Decided:
        """By the revision and the candidates that its request had."""

        async def look() -> View:
            return view

        return await self.decide(look, sample)

    async def _commit(self, evaluation: Evaluation, view: View, made: Sequence[CuratedList]) -> None:
        if made:
            await view.commit(made)
        if view.snapshot.has_effects and view.matched:
            await view.effects.commit(
                evaluation, view.matched, lambda: bool(view.request.output) or self.is_current(view)
            )


def _is_routine(evaluation: Evaluation, had_marks: bool, sample: Sample | None) -> bool:
    """Whether it is a clean output that the audit trail can do without. Its call has an event."""
    output, enforced = evaluation.request.output, evaluation.enforced
    if not output or enforced.warnings:
        return False
    if not (enforced.outcome is Outcome.PASS or enforced.reason_code is Reason.EXTERNAL_SKIPPED):
        return False
    if output.kind in ("progress", "log"):
        return had_marks
    return not (evaluation.trace.evaluator or evaluation.effects.marks or sample)


def _has_its_marks(evaluation: Evaluation, view: View) -> bool:
    """Whether the conversation already has every mark that the evaluation proposes."""
    if not (marks := evaluation.effects.marks):
        return True
    return bool(view.matched and not view.effects.outage and view.marks(view.matched) >= set(marks))
