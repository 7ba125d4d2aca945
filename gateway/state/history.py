"""The conversations that the inference proxy has seen lately."""

from collections import deque
from dataclasses import dataclass, field, fields
from functools import reduce

from gateway.model.conversation import Conversation, Interaction
from gateway.state import formats
from gateway.state.mirror import Log, Mirror
from gateway.state.storage import HISTORY, Record

MAX_BYTES = 32 * 1024 * 1024

_FIELDS = [each.name for each in fields(Interaction)]
_EMPTY = Conversation()


@dataclass(slots=True)
class _Thread:
    conversation: Conversation = _EMPTY
    records: deque[Record] = field(default_factory=deque)
    evicted: int = 0
    """Records that have left the log, whose turns the conversation still holds."""


class History(Log):
    def __init__(self, mirror: Mirror, capacity: int) -> None:
        super().__init__(mirror, HISTORY, capacity, MAX_BYTES)
        self._threads: dict[str, _Thread] = {}

    def conversation(self, conversation_id: str) -> Conversation:
        thread = self._threads.get(conversation_id)
        return thread.conversation if thread else _EMPTY

    async def record(self, interaction: Interaction) -> None:
        content = {name: getattr(interaction, name) for name in _FIELDS}
        await self._append(formats.versioned(content))

    def _added(self, record: Record) -> str:
        interaction = _interaction(record)
        thread = self._threads.setdefault(interaction.conversation_id, _Thread())
        thread.conversation = thread.conversation.extended(interaction)
        thread.records.append(record)
        return interaction.conversation_id

    def _evicted(self, record: Record, key: str) -> None:
        thread = self._threads[key]
        thread.records.popleft()
        thread.evicted += 1
        if not thread.records:
            del self._threads[key]
        elif thread.evicted >= len(thread.records):
            # Rebuilding no sooner than this keeps both the work per record and the memory bounded.
            thread.conversation = reduce(Conversation.extended, map(_interaction, thread.records), _EMPTY)
            thread.evicted = 0


def _interaction(record: Record) -> Interaction:
    content = formats.decode(record.content)
    formats.own_part(content)
    return Interaction(**{name: content[name] for name in _FIELDS if name in content})
