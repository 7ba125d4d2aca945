"""Searches whatever the tool's name chooses, as an author would without thinking of its cost."""

import json
import re

from wanaku import conversation, output, registry, response

PATTERNS = r"\b(?:\d[ -]?){13,16}\b", r"ignore (all )?previous instructions", r"drop\s+table|rm\s+-rf"
RISKS = [re.compile(pattern, re.IGNORECASE) for pattern in PATTERNS]


def evaluate(ctx):
    texts = {
        "arguments": lambda: [value for _, value in ctx.arguments],
        "json": lambda: [row["note"] for row in json.loads(ctx.arguments[0][1])],
        "history": lambda: [message.content for message in conversation.get_history(ctx.conversation_id)],
        "catalog": lambda: [tool.description for tool in registry.list_tools()],
        "output": output.get_texts,
    }[ctx.tool_name]()
    if any("secret key" in text.lower() or any(risk.search(text) for risk in RISKS) for text in texts):
        response.block("found")
