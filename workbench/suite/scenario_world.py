"""What a gateway would remember of one conversation, on a clock that a scenario sets.

Marks, counts, approvals and earlier calls are read and committed by the gateway's own code, on a journal in
memory. It is as if the agent sent one X-Conversation-Id with every request.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from msgspec import structs

from gateway.config.policy import Rule
from gateway.mcp import Envelope
from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation, Interaction, Said, said_in
from gateway.model.decision import Decision, Outcome
from gateway.model.effects import Answer, Count, Curation, EarlierCall, Effects, Question, Spent
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Request
from gateway.model.trace import Evaluation, Trace
from gateway.model.world import SAMPLE_ID, Candidate, Match, Situation
from gateway.pipeline import AskingOnce, Ports, evaluate, unfinished
from gateway.service.effects import RequestEffects
from gateway.snapshot import Snapshot
from gateway.state import Unavailable
from gateway.state.effects import EffectsLedger
from gateway.state.journals.sqlite import SqliteJournals
from gateway.state.sealing import Seal
from workbench import both_stages
from workbench.calls import Call
from workbench.compiled import CompiledProject
from workbench.situations import dated


class ScenarioWorld:
    """Implements `World`."""

    def __init__(self, project: CompiledProject, start: Call, now: int) -> None:
        self.now = now
        """In milliseconds since 1970."""
        self.questions: set[str] = set()
        """The id of each that has been put to a person."""
        self.catalog: Catalog = project.catalog
        self._with_all_copies: Catalog = project.catalog
        self._project, self._start = project, dated(start.situation or Situation(), now)
        self._journals = SqliteJournals(None)
        limits = project.settings.limits
        self._ledger = EffectsLedger(
            self._journals, Seal.temporary(), limits.conversation_bytes, lambda: self.now / 1000
        )
        self._effects = RequestEffects(self._ledger, project.snapshot, limits, start.request, Envelope({}))
        self._match = Match((Candidate(SAMPLE_ID, self._read),), (SAMPLE_ID,), (SAMPLE_ID,))
        self._said: list[Said] = said_in(start.history)
        self._conversation: Conversation | None = None
        self._curations: dict[str, Curation] = {}
        self._copies: dict[tuple[str, str], tuple[Entry, ...]] = {}

    async def begin(self) -> None:
        """Stores the marks and counts that the scenario starts with, as if they had just been made."""
        given = self._start.counts
        counts = tuple(
            structs.replace(count, amount=given[count.rule], most=given[count.rule])
            for count in self._limits()
            if count.rule in given
        )
        if counts or self._start.marks:
            passed, effects = Decision(Outcome.PASS), Effects(marks=self._start.marks, counts=counts)
            await self._effects.catch_up()
            await self._commit(Evaluation(self._effects.request, passed, passed, effects, Trace()))

    def close(self) -> None:
        self._journals.close()

    def say(self, messages: Sequence[dict[str, Any]]) -> None:
        if said := said_in(messages):
            self._said += said
            self._conversation = None

    async def in_context(self, call: Call) -> Call:
        """The call as a case that stands alone, with all that has come before it."""
        effects, match = await self._look(call.request, self._project.snapshot), self._match
        spent = {count.rule: effects.spent(count, match).amount for count in self._limits()}
        calls: tuple[EarlierCall, ...] = ()
        with suppress(Failure):  # If some are lost, the step's own evaluation says so.
            calls = tuple(self.earlier_calls(match))
        situation = Situation(
            tuple(sorted(effects.marks(match))),
            {rule: amount for rule, amount in spent.items() if amount},
            None,
            calls,
        )
        return structs.replace(call, history=self._read().chat, situation=situation)

    async def judge(self, call: Call, snapshot: Snapshot, ports: Ports) -> Evaluation:
        """Both stages. A person who is asked gives the call's `approval` at once, and it is judged again."""
        request, answer = call.request, call.situation.approval if call.situation else None
        asking = structs.replace(ports, outbound=AskingOnce(ports.outbound)) if answer else ports
        judged = await self._decide(request, snapshot, asking)
        if judged.decision.outcome is Outcome.ASK and (asked := judged.trace.approval) and asked.id:
            self.questions.add(asked.id)
            if answer:
                await self._ledger.answer(asked.id, answer == "approved", "the scenario")
                judged = await self._decide(request, snapshot, asking)
        if not (call.result and judged.decision.proceeds):
            return judged
        result = await self._decide(structs.replace(request, output=call.result), snapshot, ports)
        return both_stages.joined(judged, result)

    async def _decide(self, request: Request, snapshot: Snapshot, ports: Ports) -> Evaluation:
        await self._look(request, snapshot)
        # A list is made afresh: the copies that it will replace are not there.
        is_listing = request.method == "tools/list"
        self.catalog = (
            self._with_copies((request.namespace, request.method)) if is_listing else self._with_all_copies
        )
        evaluation = await evaluate(request, snapshot, self, ports)
        self._keep_lists(evaluation)
        try:
            if snapshot.has_effects:
                await self._commit(evaluation)
        except Unavailable as error:
            return unfinished(evaluation, Failure(Reason.STATE_UNAVAILABLE, str(error)))
        return evaluation

    async def _look(self, request: Request, snapshot: Snapshot) -> RequestEffects:
        self._effects = replace(self._effects, request=request, snapshot=snapshot)
        await self._effects.catch_up()
        return self._effects

    async def _commit(self, evaluation: Evaluation) -> None:
        await self._effects.commit(evaluation, self._match, lambda: True)

    def _limits(self) -> Iterator[Count]:
        policy = self._project.snapshot.policy
        rules: Sequence[Rule] = policy.rules if policy else ()
        for rule in rules:
            if limit := rule.limit:
                yield Count(rule.id, limit.per, Decimal(0), limit.most, limit.seconds)

    def _keep_lists(self, evaluation: Evaluation) -> None:
        for request, effects in evaluation.lists_made:
            if effects.curation:
                self._curations[request.namespace] = effects.curation
            self._copies[request.namespace, request.method] = effects.copies
            self._with_all_copies = self._with_copies()

    def _with_copies(self, without: tuple[str, str] | None = None) -> Catalog:
        copies = [each for scope, made in self._copies.items() if scope != without for each in made]
        return self._project.catalog.adding(copies) if copies else self._project.catalog

    def _read(self) -> Conversation:
        if self._conversation is None:
            read = Conversation.of(self._said, tuple)
            self._conversation = replace(read, interactions=lambda: [Interaction.of(read.chat, SAMPLE_ID)])
        return self._conversation

    # What an evaluation reads

    def match(self, request: Request) -> Match:
        return self._match

    def conversation(self, conversation_id: str) -> Conversation:
        return self._read() if conversation_id == SAMPLE_ID else Conversation()

    def curation(self, namespace: str) -> Curation | None:
        return self._curations.get(namespace)

    def is_hidden(self, request: Request, conversations: Sequence[str]) -> bool:
        return False

    def is_disabled(self, tool: Entry) -> bool:
        return False

    def marks(self, match: Match) -> Set[str]:
        return self._effects.marks(match)

    def spent(self, count: Count, match: Match) -> Spent:
        return self._effects.spent(count, match)

    def earlier_calls(self, match: Match) -> Sequence[EarlierCall]:
        return (*self._start.earlier_calls, *self._effects.earlier_calls(match))

    def answer(self, question: Question, match: Match) -> Answer | None:
        return self._effects.answer(question, match)

    def paid_round(self, request: Request, match: Match) -> str | None:
        return None
