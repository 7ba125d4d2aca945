"""The host, as a Python action sees it. This package exists only inside the sandbox.

from wanaku import EvaluationContext, response

def evaluate(ctx: EvaluationContext) -> None:
    response.block("No")
"""

from . import conversation, log, registry, response, validation
from .types import EvaluationContext, Message, ToolEntry
from .validation import InvalidResult

__all__ = [
    "EvaluationContext",
    "InvalidResult",
    "Message",
    "ToolEntry",
    "conversation",
    "log",
    "registry",
    "response",
    "validation",
]
