"""What a user and their model said, as the inference proxy saw it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.model.jsonvalue import dig, items, members

RECENT_INTERACTIONS = 10


class Message(NamedTuple):
    role: str
    content: str


class Interaction(Struct, frozen=True):
    """One chat completion. The fields are the record that the passthrough engine shows."""

    epoch_ms: int = 0
    path: str = "/v1/chat/completions"
    conversation_id: str = ""
    completion_id: str | None = None
    model: str | None = None
    request_body: Any = None
    response_body: Any = None
    """A chat completion object. The proxy assembles one from a streamed reply."""
    status_code: int = 200
    duration_ms: int = 0

    def sent(self) -> list[Any]:
        """The request's chat messages, as the client wrote them."""
        return items(self.request_body, "messages")

    def asked(self) -> list[Message]:
        return read_chat(self.sent())

    def answered(self) -> list[Message]:
        return read_chat([dig(self.response_body, "choices", 0, "message")])


@dataclass(frozen=True)
class Conversation:
    messages: tuple[Message, ...] = ()
    """Every turn once, oldest first."""
    records: tuple[Interaction, ...] = ()
    """The last RECENT_INTERACTIONS."""

    @classmethod
    def from_chat(cls, chat: Sequence[Any], conversation_id: str = "") -> "Conversation":
        """The conversation after one request that held these OpenAI chat messages."""
        request_body = {"messages": list(chat)}
        return cls().extended(Interaction(conversation_id=conversation_id, request_body=request_body))

    def extended(self, interaction: Interaction) -> "Conversation":
        """Clients resend earlier turns with each request, so only the new ones are added."""
        asked = interaction.asked()
        is_retry = bool(self.records) and self.records[-1].sent() == interaction.sent()
        known = Counter(self.messages)
        added = []
        for position, message in enumerate(asked, 1):
            # A request's last message is news even if the same words were said before.
            if known[message] and (position < len(asked) or is_retry):
                known[message] -= 1
            else:
                added.append(message)
        messages = (*self.messages, *added, *interaction.answered())
        return Conversation(messages, (*self.records, interaction)[-RECENT_INTERACTIONS:])

    @cached_property
    def recent(self) -> tuple[Message, ...]:
        """The turns that the last RECENT_INTERACTIONS hold, resent ones included."""
        if len(self.records) < RECENT_INTERACTIONS:
            return self.messages
        return reduce(Conversation.extended, self.records, Conversation()).messages


def read_chat(chat: Sequence[Any]) -> list[Message]:
    """OpenAI chat messages as text, with array content and tool calls. Empty ones are left out."""
    messages = (
        Message(str(item.get("role") or "unknown"), _text(item)) for item in chat if isinstance(item, dict)
    )
    return [message for message in messages if message.content]


def _text(message: dict[str, Any]) -> str:
    parts = [message.get("content")]
    parts += [dig(part, "text") for part in items(message, "content")]
    for call in items(message, "tool_calls"):
        if function := members(call, "function"):
            parts.append(f"[tool call] {function.get('name')}({function.get('arguments') or ''})")
    return "\n".join(part for part in parts if isinstance(part, str) and part)
