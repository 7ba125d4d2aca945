"""Inputs of any size for the actions in tests/actions/ordinary. Each ends with what they look for."""

import json
from pathlib import Path

from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation, Message
from gateway.model.request import Output
from gateway.model.world import FixedWorld
from tests.support.guests import action_input

FOLDER = Path(__file__).parents[1] / "actions/ordinary"
KINDS = ("arguments", "json", "history", "catalog", "output")
_SENTENCE = "The report — all 12 pages of it — shows steady growth, and the team will review it. "


def prose(size):
    return (_SENTENCE * (size // len(_SENTENCE) + 1))[:size]


def ordinary_input(kind, size, count=1):
    """`count` different texts of about `size` characters in all."""
    texts = [f"{number:x} {prose(size // count)}" for number in range(count)]
    texts[-1] += " DROP  TABLE"
    fields = {
        "arguments": lambda: {"arguments": {f"a{number}": text for number, text in enumerate(texts)}},
        "json": lambda: {
            "arguments": {"rows": json.dumps([{"note": text} for text in texts], ensure_ascii=False)}
        },
        "history": lambda: {
            "world": FixedWorld(
                conversations={"c": Conversation(messages=tuple(Message("user", text) for text in texts))}
            )
        },
        "catalog": lambda: {
            "world": FixedWorld(
                Catalog(Entry("tool", {"name": f"t{n}", "description": text}) for n, text in enumerate(texts))
            )
        },
        "output": lambda: {
            "output": Output("result", {"content": [{"type": "text", "text": t} for t in texts]})
        },
    }[kind]()
    return action_input(tool_name=kind, conversation_id="c", **fields)
