"""The conversations that the inference proxy has seen lately."""

from collections import deque
from dataclasses import dataclass, field

from msgspec import structs

from gateway.model.conversation import Conversation, Interaction
from gateway.state import formats
from gateway.state.mirror import Log, Mirror
from gateway.state.storage import HISTORY, Record

MAX_BYTES = 32 * 1024 * 1024

_EMPTY = Conversation()


@dataclass(slots=True)
class _Thread:
    conversation: Conversation = _EMPTY
    records: deque[tuple[Record, int]] = field(default_factory=deque)
    """Each with the number of turns that it added."""
    evicted: int = 0
    """Records that have left the log, whose turns the conversation still holds."""

    def add(self, record: Record, interaction: Interaction) -> None:
        before = len(self.conversation.messages)
        self.conversation = self.conversation.extended(interaction)
        self.records.append((record, len(self.conversation.messages) - before))

    def evict(self) -> None:
        self.records.popleft()
        self.evicted += 1
        # Forgetting no sooner than this bounds both the work for each record and the memory.
        if 0 < len(self.records) <= self.evicted:
            (oldest, _), *later = self.records
            messages = self.conversation.messages
            resent = _EMPTY.extended(_interaction(oldest)).messages
            since = messages[len(messages) - sum(added for _, added in later) :]
            self.conversation = Conversation(resent + since, self.conversation.records[-len(self.records) :])
            self.evicted = 0


class History(Log):
    def __init__(self, mirror: Mirror, capacity: int) -> None:
        super().__init__(mirror, HISTORY, capacity, MAX_BYTES)
        self._threads: dict[str, _Thread] = {}

    def conversation(self, conversation_id: str) -> Conversation:
        thread = self._threads.get(conversation_id)
        return thread.conversation if thread else _EMPTY

    async def record(self, interaction: Interaction) -> None:
        await self._append(formats.versioned(structs.asdict(interaction)))

    def _added(self, record: Record) -> str:
        interaction = _interaction(record)
        self._threads.setdefault(interaction.conversation_id, _Thread()).add(record, interaction)
        return interaction.conversation_id

    def _evicted(self, record: Record, key: str) -> None:
        self._threads[key].evict()
        if not self._threads[key].records:
            del self._threads[key]


def _interaction(record: Record) -> Interaction:
    content = formats.decode(record.content)
    formats.own_part(content)
    return Interaction(**{name: content[name] for name in Interaction.__struct_fields__ if name in content})
