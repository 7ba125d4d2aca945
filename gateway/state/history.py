"""The conversations that the inference proxy has seen lately, whole and unredacted."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from gateway.model import jsontext
from gateway.model.conversation import Conversation, Interaction
from gateway.model.reasons import Failure, Reason
from gateway.state import formats
from gateway.state.mirror import Log, Mirror
from gateway.state.storage import HISTORY, Record

if TYPE_CHECKING:
    from gateway.state.sealing import Seal

VERSION = 2
"""Version 1 was redacted, and not sealed."""
MAX_BYTES = 64 * 1024 * 1024
MOST_LOST = 100_000
"""How many conversations are remembered as lost, so that they do not pass for new ones."""

_MOST_SECRETS = 1000
_EMPTY = Conversation()


class _Entry(NamedTuple):
    interaction: Interaction
    continues: bool
    """Its request does not repeat the turns before it, which the model server holds."""
    secrets: Sequence[str]


@dataclass(slots=True)
class _Thread:
    conversation: Conversation = _EMPTY
    records: deque[Record] = field(default_factory=deque)
    completions: deque[str | None] = field(default_factory=deque)
    evicted: int = 0
    """Records that have left the log, whose turns the conversation still holds."""
    lacks_start: bool = False
    has_continued: bool = False


class History(Log):
    def __init__(self, mirror: Mirror, capacity: int, seal: "Seal | None") -> None:
        super().__init__(mirror, HISTORY, capacity, MAX_BYTES)
        self.secrets: frozenset[str] = frozenset()
        """Each agent's own key that its conversation repeats, which no pattern may find."""
        self._seal = seal
        self._threads: dict[str, _Thread] = {}
        self._by_completion: dict[str | None, str] = {}
        self._lost: dict[int, None] = {}

    def conversation(self, conversation_id: str) -> Conversation:
        """Empty if it was never seen. Raises Failure if it was, and any that the agent still has is gone."""
        thread = self._threads.get(conversation_id)
        if thread.lacks_start if thread else hash(conversation_id) in self._lost:
            raise Failure(
                Reason.CONVERSATION_LOST,
                "the gateway does not hold all of this conversation. Have the agent send its whole context "
                "again, or start a new one. If it was pushed out, raise `limits.interactions`.",
            )
        return thread.conversation if thread else _EMPTY

    def conversation_of(self, completion_id: str) -> str | None:
        return self._by_completion.get(completion_id)

    async def record(
        self, interaction: Interaction, continues: bool = False, secrets: Sequence[str] = ()
    ) -> None:
        known = (
            interaction.conversation_id in self._threads or hash(interaction.conversation_id) in self._lost
        )
        # OpenAI's `conversation` is named from its first request on, and never repeated.
        continues |= known and "conversation" in (interaction.request_body or ())
        content = jsontext.encode(structs.asdict(interaction) | {"continues": continues})
        repeated = [secret for secret in secrets if secret.encode() in content]
        content = b'{"secrets":%b,%b' % (jsontext.encode(repeated), content[1:])
        if self._seal:
            content = jsontext.encode(formats.versioned({"sealed": self._seal.close(content)}, VERSION))
        await self._append(content)

    def _read(self, record: Record) -> _Entry:
        content = formats.decode(record.content)
        formats.own_part(content, VERSION)
        if self._seal and "sealed" in content:
            content = formats.decode(self._seal.open(content["sealed"]))
        interaction = Interaction(
            **{name: content[name] for name in Interaction.__struct_fields__ if name in content}
        )
        return _Entry(interaction, content.get("continues", False), content.get("secrets", ()))

    def _added(self, record: Record) -> str:
        interaction, continues, secrets = self._read(record)
        key = interaction.conversation_id
        thread = self._threads.setdefault(key, _Thread(lacks_start=True))
        thread.lacks_start &= continues
        thread.has_continued |= continues
        thread.conversation = thread.conversation.extended(interaction)
        thread.records.append(record)
        thread.completions.append(interaction.completion_id)
        self._by_completion[interaction.completion_id] = key
        self._lost.pop(hash(key), None)
        if not self.secrets.issuperset(secrets) and len(self.secrets) < _MOST_SECRETS:
            self.secrets = self.secrets.union(secrets)
            self._mirror.on_change()
        return key

    def _evicted(self, record: Record, key: str) -> None:
        thread = self._threads[key]
        thread.records.popleft()
        thread.evicted += 1
        self._by_completion.pop(thread.completions.popleft(), None)
        if not thread.records:
            del self._threads[key]
            self._lost[hash(key)] = None
            if len(self._lost) > MOST_LOST:
                del self._lost[next(iter(self._lost))]
        # Forgetting no sooner than this bounds both the work for each record and the memory.
        elif len(thread.records) <= thread.evicted:
            self._forget_evicted(thread)

    def _forget_evicted(self, thread: _Thread) -> None:
        """An agent that resends its context has it in its latest requests. Any other needs them all."""
        latest = thread.conversation.records[-len(thread.records) :]
        if thread.has_continued:
            entries = list(map(self._read, thread.records))
            latest = tuple(each.interaction for each in entries)
            thread.lacks_start = all(each.continues for each in entries)
        thread.conversation, thread.evicted = reduce(Conversation.extended, latest, _EMPTY), 0
