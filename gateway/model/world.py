"""What an evaluation may read besides the request."""

from collections.abc import Callable, Mapping, Sequence, Set
from decimal import Decimal
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, field

from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation
from gateway.model.effects import Answer, Count, Curation, EarlierCall, Question, Spent
from gateway.model.request import Request

SAMPLE_ID = "wk-sample"


class Candidate(NamedTuple):
    """A conversation that a request may belong to."""

    id: str | None
    read: Callable[[], Conversation]
    """Raises Failure if it is lost, or cannot be found out."""


class Match(NamedTuple):
    candidates: Sequence[Candidate]
    """At least one, and one for each different chat. One with no messages comes first."""
    conversations: Sequence[str] = ()
    """The ids of them all."""
    family: Sequence[str] = ()
    """Those, and the ids of their parents, with whom they share marks and counts."""
    is_cut: bool = False
    """There were too many to list."""


class Situation(Struct, frozen=True, omit_defaults=True):
    """What a sample call is said to come after, besides its chat."""

    marks: tuple[str, ...] = ()
    counts: dict[str, Decimal] = field(default_factory=dict)
    """How much of each `limit` rule is spent, by its id."""
    approval: Literal["approved", "denied"] | None = None
    earlier_calls: tuple[EarlierCall, ...] = ()


NO_CONVERSATION = Candidate(None, Conversation)
NO_MATCH = Match((NO_CONVERSATION,))


class Surroundings(Protocol):
    """What an engine or an action reads."""

    @property
    def catalog(self) -> Catalog:
        """With the copies that were committed for this client."""

    def conversation(self, conversation_id: str) -> Conversation:
        """One of the caller's own. Empty for any other id."""


class World(Surroundings, Protocol):
    """What one client's request is judged in.

    Reads never wait. One that cannot be answered, because shared state is down, raises Failure.
    """

    def match(self, request: Request) -> Match:
        """The conversations that the request may belong to."""

    def curation(self, namespace: str) -> Curation | None:
        """The list that this client was served, if there is one."""

    def is_hidden(self, request: Request, conversations: Sequence[str]) -> bool:
        """Whether the list of one of these conversations leaves the request's tool out."""

    def is_disabled(self, tool: Entry) -> bool:
        """Only on a gateway. The switch is in its state and not in the gate, so no test may rely on it."""

    def marks(self, match: Match) -> Set[str]:
        """Those on any of the candidates. A mark only ever restricts."""

    def spent(self, count: Count, match: Match) -> Spent:
        """Within the count's window, by whichever of the candidates has spent most."""

    def earlier_calls(self, match: Match) -> Sequence[EarlierCall]:
        """Those of any of the candidates, oldest first."""

    def answer(self, question: Question, match: Match) -> Answer | None: ...

    def paid_round(self, request: Request, match: Match) -> str | None:
        """If a server asked for this further round of a call, the id of the ticket that it uses up."""


class FixedWorld(Struct, frozen=True):
    """The world of a single run or a test case."""

    catalog: Catalog = field(default_factory=Catalog)
    bindings: Mapping[str, str] = field(default_factory=dict)
    conversations: Mapping[str, Conversation] = field(default_factory=dict)
    curations: Mapping[str, Curation] = field(default_factory=dict)
    situation: Situation = field(default_factory=Situation)

    @classmethod
    def with_chat(
        cls, catalog: Catalog, namespace: str, chat: Sequence[Any], situation: Situation | None = None
    ) -> "FixedWorld":
        """The namespace is bound to these OpenAI chat messages, as an operator would bind it on a gateway."""
        if not chat:
            return cls(catalog, situation=situation or Situation())
        conversations = {SAMPLE_ID: Conversation.from_chat(chat, SAMPLE_ID)}
        return cls(catalog, {namespace: SAMPLE_ID}, conversations, situation=situation or Situation())

    def match(self, request: Request) -> Match:
        if (id := self.bindings.get(request.namespace)) is None:
            return NO_MATCH
        return Match((Candidate(id, partial(self.conversation, id)),), (id,))

    def is_hidden(self, request: Request, conversations: Sequence[str]) -> bool:
        return False

    def is_disabled(self, tool: Entry) -> bool:
        return False

    def conversation(self, conversation_id: str) -> Conversation:
        return self.conversations.get(conversation_id) or Conversation()

    def curation(self, namespace: str) -> Curation | None:
        return self.curations.get(namespace)

    def marks(self, match: Match) -> Set[str]:
        return frozenset(self.situation.marks)

    def spent(self, count: Count, match: Match) -> Spent:
        return Spent(Decimal(self.situation.counts.get(count.rule, 0)), count.seconds)

    def earlier_calls(self, match: Match) -> Sequence[EarlierCall]:
        return self.situation.earlier_calls

    def answer(self, question: Question, match: Match) -> Answer | None:
        return Answer(SAMPLE_ID, self.situation.approval) if self.situation.approval else None

    def paid_round(self, request: Request, match: Match) -> str | None:
        return None
