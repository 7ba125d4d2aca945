"""What a user and their model said, as the inference proxy saw it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.model.chat import ChatMessage, calls_of, read_turns, text_of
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
        """The request's chat messages."""
        return items(self.request_body, "messages")

    def answered(self) -> list[Any]:
        """A reply of several parts has them under `turns`."""
        choices = items(self.response_body, "choices")[:1]
        return items(self.response_body, "turns") or [members(choice, "message") for choice in choices]


@dataclass(frozen=True)
class Conversation:
    chat: tuple[ChatMessage, ...] = ()
    """Every turn that says anything, once, oldest first. `from_chat` takes it back."""
    messages: tuple[Message, ...] = ()
    """The same as text."""
    records: tuple[Interaction, ...] = ()
    """The last RECENT_INTERACTIONS."""

    @classmethod
    def from_chat(cls, chat: Sequence[Any], conversation_id: str = "") -> "Conversation":
        """As after one request. If the last message is the agent's, it was the reply."""
        is_answered = dig(list(chat[-1:]), 0, "role") == "assistant"
        request = {"messages": list(chat[:-1] if is_answered else chat)}
        response = {"choices": [{"index": 0, "message": chat[-1]}]} if is_answered else None
        return cls().extended(
            Interaction(conversation_id=conversation_id, request_body=request, response_body=response)
        )

    def extended(self, interaction: Interaction, continues: bool = False) -> "Conversation":
        """Only the new turns are added. A request that `continues` resends none but its system prompt."""
        asked = _said(interaction.sent())
        is_retry = bool(self.records) and self.records[-1].sent() == interaction.sent()
        known = Counter(each for each in self.messages if not continues or each.role == "system")
        added = []
        for position, (turn, message) in enumerate(asked, 1):
            # A request's last message is news even if the same words were said before.
            if known[message] and (position < len(asked) or is_retry):
                known[message] -= 1
            else:
                added.append((turn, message))
        added += _said(interaction.answered())
        return Conversation(
            (*self.chat, *(turn for turn, _ in added)),
            (*self.messages, *(message for _, message in added)),
            (*self.records, interaction)[-RECENT_INTERACTIONS:],
        )

    @cached_property
    def intent(self) -> tuple[Message, ...]:
        """The user's words and the tool calls, with no tool output or system prompt."""
        said = (
            message if message.role == "user" else Message(message.role, calls_of(turn))
            for turn, message in zip(self.chat, self.messages, strict=True)
        )
        return tuple(message for message in said if message.content)


def _said(turns: Sequence[Any]) -> list[tuple[ChatMessage, Message]]:
    return [(turn, Message(turn["role"], text)) for turn in read_turns(turns) if (text := text_of(turn))]
