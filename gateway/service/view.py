"""The world as one client's request sees it, and the committing of that request's effects."""

import time
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import NoReturn

from msgspec import Struct

from gateway.mcp import Envelope
from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation
from gateway.model.effects import Answer, Count, Curation, EarlierCall, Effects, Question, Spent
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Request
from gateway.model.trace import Evaluation
from gateway.model.world import NO_MATCH, Candidate, Match
from gateway.service.effects import RequestEffects
from gateway.service.holders import client_of
from gateway.service.world import LISTING, LiveWorld
from gateway.snapshot import Snapshot
from gateway.state import Unavailable
from gateway.state.conversations import Ledger, matching
from gateway.state.conversations.records import Copy, CuratedList, Refused, Scope


class View(Struct, eq=False):
    """Implements `World`."""

    live: LiveWorld
    ledger: Ledger
    snapshot: Snapshot
    bindings: Mapping[str, str]
    request: Request
    envelope: Envelope
    effects: RequestEffects
    outage: str | None = None
    """Why the ledger cannot be read or written."""
    matched: Match | None = None
    """The request's own candidates. What a server sends back for it has the same."""
    refused: Refused | None = None
    link: Entry | None = None
    """What serves the request's URI, if that is not listed and the caller was given a link to it."""

    @property
    def catalog(self) -> Catalog:
        # A list is made afresh, as in a test: the copies that it will replace are not there.
        catalog = self.catalog_after((), replaces=LISTING if self.request.method == LISTING else None)
        if (
            catalog.pinned is not None
            and self.snapshot.governance.posture(self.request.namespace).mode == "enforce"
        ):
            return catalog.enforced  # Without the tools that another namespace only audits as held.
        return catalog

    async def follow_link(self) -> None:
        """For a read. Raises Unavailable."""
        namespace, uri = self.request.namespace, self.request.target
        if uri and not self.live.discovered.find("resource", namespace, uri):
            await (links := self.live.links.of(self.request.caller.name)).catch_up()
            if forward := links.giver(client_of(self.envelope), namespace, uri):
                self.link = self.live.linked(namespace, uri, forward)

    async def note_links(self, forward: str, uris: Sequence[str]) -> None:
        request, find = self.request, self.live.discovered.find
        unlisted = [
            uri for uri in uris if uri != request.target and not find("resource", request.namespace, uri)
        ]
        if unlisted and not self.outage:
            with suppress(Unavailable):  # The call has run, so its result is not held back for this.
                links = self.live.links.of(request.caller.name)
                await links.add(forward, client_of(self.envelope), request.namespace, unlisted)

    def catalog_after(self, made: Sequence[CuratedList], replaces: str | None = None) -> Catalog:
        """With the copies of these lists, whatever has been stored since."""
        if self.link:  # Copies are tools, which a read does not need.
            return self.live.discovered.enforced.with_link(self.link, self.request.target or "")
        if not (made or self.ledger.lists.stored):
            return self.live.discovered
        namespace, lists = self.request.namespace, self.ledger.lists
        replaced = {each.scope for each in made} | ({self._scope(replaces)} if replaces else set())
        copies = [copy for each in made for copy in each.copies if copy.target == namespace]
        for client in dict.fromkeys((self._client(namespace), self._client(namespace, in_session=False))):
            for curated, held in lists.copies(namespace, client):
                # Of the caller's copies, a session sees only those that other namespaces made.
                is_own = client == self._client(namespace) or curated.scope.namespace != namespace
                if is_own and curated.scope not in replaced:
                    copies += self.live.holding(curated, held, self.snapshot, self.bindings)
        return self.live.with_copies(tuple(copies))

    def match(self, request: Request) -> Match:
        if request.method != self.request.method:  # The list that a call needs.
            return self._match(request)
        self.matched = self.matched or self._match(request)
        return self.matched

    def _match(self, request: Request) -> Match:
        binding, header = self.bindings.get(request.namespace), self.envelope.conversation_id
        if self.effects.is_sample and not binding:  # It belongs to no agent's conversation.
            return NO_MATCH
        if self.outage:
            return Match((Candidate(binding or header or "unknown", self._unavailable),))
        matcher = matching.Matcher(self.ledger.threads, request, time.time(), self.effects.limits.candidates)
        match = matcher.match(binding, header)
        self.refused = self.refused or matcher.only
        return match

    def conversation(self, conversation_id: str) -> Conversation:
        return self._unavailable() if self.outage else matching.latest(self.ledger.threads, conversation_id)

    def curation(self, namespace: str) -> Curation | None:
        if self.outage:
            raise Failure(Reason.STATE_UNAVAILABLE, self.outage)
        curated = self._current(self._scope(LISTING))
        return Curation(namespace, curated.tools) if curated else None

    def is_disabled(self, tool: Entry) -> bool:
        return not tool.enabled

    def is_hidden(self, request: Request, conversations: Sequence[str]) -> bool:
        if request.namespace in self.bindings:
            return False
        lists = (
            self._current(Scope(request.namespace, None, _of_conversation(id), LISTING))
            for id in conversations
        )
        return any(each and each.tools is not None and request.target not in each.tools for each in lists)

    def marks(self, match: Match) -> Set[str]:
        return self.effects.marks(match)

    def spent(self, count: Count, match: Match) -> Spent:
        return self.effects.spent(count, match)

    def earlier_calls(self, match: Match) -> Sequence[EarlierCall]:
        return self.effects.earlier_calls(match)

    def answer(self, question: Question, match: Match) -> Answer | None:
        return self.effects.answer(question, match)

    def paid_round(self, request: Request, match: Match) -> str | None:
        return self.effects.paid_round(match)

    def lists_made(self, evaluation: Evaluation) -> list[CuratedList]:
        revision = evaluation.trace.evaluator_revision
        return [self._list(request.method, effects, revision) for request, effects in evaluation.lists_made]

    def _list(self, method: str, effects: Effects, revision: int | None) -> CuratedList:
        namespace = self.request.namespace
        copies = (
            Copy(
                entry.name,
                entry.copied_from,
                target,
                self.bindings.get(target),
                self._client(target, target == namespace),
            )
            for entry in effects.copies
            if entry.copied_from and (target := entry.namespace)
        )
        # In audit mode a curator that fails still has copies lent to it, and must be asked again.
        revision = None if method == LISTING and not effects.curation else revision
        tools = effects.curation.tools if effects.curation else None
        return CuratedList(self._scope(method), revision, tools, tuple(dict.fromkeys(copies)))

    async def commit(self, made: Sequence[CuratedList]) -> None:
        """Raises Unavailable."""
        if self.outage:
            raise Unavailable(self.outage)
        for curated in made:
            await self.ledger.store_list(curated)

    async def note_refusal(self) -> None:
        """An agent that gives up never sends the result, and its call would count against the next."""
        if refused := self.refused:
            with suppress(Unavailable):
                await self.ledger.store(lambda: refused)

    def _current(self, scope: Scope) -> CuratedList | None:
        curated = self.ledger.lists.get(scope)
        return curated if curated and curated.revision == self.snapshot.evaluator_revision else None

    def _scope(self, method: str) -> Scope:
        namespace = self.request.namespace
        return Scope(namespace, self.bindings.get(namespace), self._client(namespace), method)

    def _client(self, namespace: str, in_session: bool = True) -> str:
        """Whose list and copies hold there. Empty for those of the binding, or of the caller as a whole."""
        envelope = self.envelope
        if namespace in self.bindings:
            return ""
        if envelope.conversation_id:
            return _of_conversation(envelope.conversation_id)
        return f"session {envelope.session_id}" if envelope.session_id and in_session else ""

    def _unavailable(self) -> NoReturn:
        raise Failure(Reason.INTERACTIONS_UNAVAILABLE, self.outage or "")


def _of_conversation(id: str) -> str:
    return f"conversation {id}"
