"""What the user and their model said."""

from ._host import call, text
from .types import Message


def get_history(conversation_id: str | None) -> list[Message]:
    """Oldest first; empty for an unknown or absent id."""
    return [] if conversation_id is None else list(call("conversation", "get_history", text(conversation_id)))
