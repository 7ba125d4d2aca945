"""The records that the host hands over."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

__all__ = ["EvaluationContext", "Message", "ToolEntry"]

if TYPE_CHECKING:

    @dataclass
    class EvaluationContext:
        method: str
        namespace: str
        tool_name: str | None
        arguments: list[tuple[str, str]]
        """Strings arrive as they are; any other value arrives as compact JSON."""
        llm_result: str
        conversation_id: str | None

    @dataclass
    class ToolEntry:
        name: str
        description: str
        uri: str
        tool_type: str
        namespace: str | None

    @dataclass
    class Message:
        role: str
        content: str

else:
    from wit_world.imports.types import EvaluationContext, Message, ToolEntry
