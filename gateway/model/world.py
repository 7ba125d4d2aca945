"""What an evaluation may read besides the request, and the changes that it may propose."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct, field

from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation

SAMPLE_ID = "wk-sample"


class Curation(Struct, frozen=True):
    """What a `tools/list` evaluator decided. It replaces the last one for its namespace and binding."""

    namespace: str
    binding: str | None
    tools: tuple[str, ...] | None
    """The tools that may be listed and called; None if the action filtered nothing."""


class Effects(Struct, frozen=True):
    """Proposed by an evaluation that proceeds. Only the live gateway commits them."""

    curation: Curation | None = None
    copies: tuple[Entry, ...] = ()
    """Each already placed in its target namespace."""


class World(Protocol):
    """Reads never wait. One that cannot be answered, because shared state is down, raises Failure."""

    @property
    def catalog(self) -> Catalog:
        """With the committed copies that hold under the present bindings."""

    def binding(self, namespace: str) -> str | None:
        """The conversation that the namespace is bound to."""

    def conversation(self, conversation_id: str) -> Conversation:
        """Empty for an unknown id."""

    def curation(self, namespace: str) -> Curation | None:
        """The latest for the namespace's present binding, if there is one."""


class FixedWorld(Struct, frozen=True):
    """The world of a single run or a test case."""

    catalog: Catalog = field(default_factory=Catalog)
    bindings: Mapping[str, str] = field(default_factory=dict)
    conversations: Mapping[str, Conversation] = field(default_factory=dict)
    curations: Mapping[str, Curation] = field(default_factory=dict)

    @classmethod
    def with_chat(cls, catalog: Catalog, namespace: str, chat: Sequence[Any]) -> "FixedWorld":
        """The namespace is bound to these OpenAI chat messages, as an operator would bind it on a gateway."""
        if not chat:
            return cls(catalog)
        return cls(catalog, {namespace: SAMPLE_ID}, {SAMPLE_ID: Conversation.from_chat(chat, SAMPLE_ID)})

    def binding(self, namespace: str) -> str | None:
        return self.bindings.get(namespace)

    def conversation(self, conversation_id: str) -> Conversation:
        return self.conversations.get(conversation_id) or Conversation()

    def curation(self, namespace: str) -> Curation | None:
        return self.curations.get(namespace)
