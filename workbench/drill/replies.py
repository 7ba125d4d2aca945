"""The ways in which an engine's refusal can arrive garbled."""

from collections.abc import Callable, Iterator
from typing import Any

from gateway.config.evaluators import EngineDefinition, LlmEngine
from gateway.model import jsontext
from gateway.model.jsonvalue import as_text, map_leaves

FILLER = "drill"
"""The free text in a likely reply."""

_UNKNOWN = "purple"
_LABELS = ("red", "green", "block", "deny", "allow", "unsafe", "safe")

_MALFORMED: dict[str, dict[str, Any]] = {
    "opa": {
        "null-decision": None,
        "missing-fields": {},
        "text-decision": "false",
        "changed-types": {"allow": "false"},
    },
    "typesafe-system-one": {
        "missing-fields": {},
        "out-of-range": 1.5,
        "negative": -0.5,
        "changed-types": "0.5",
    },
}


def likely_replies(engine: EngineDefinition) -> Iterator[Any]:
    """Replies that a gate's action may know, for when no case shows one."""
    if engine.type == "opa":
        yield from ({"allow": False, "reason": FILLER}, {"allow": True})
    elif engine.type == "typesafe-system-one":
        yield from (0.0, 1.0)
    elif isinstance(engine, LlmEngine):
        yield from _labelled_by(engine.result_schema or {})
        yield from ({"level": label, "reason": FILLER} for label in _LABELS)
        yield from _LABELS


def _labelled_by(schema: dict[str, Any]) -> Iterator[Any]:
    """An object for each choice that the schema offers."""
    choices: dict[str, list[Any]] = {}
    for name, field in schema.get("properties", {}).items():
        field = field if isinstance(field, dict) else {}
        by_type: dict[str, list[Any]] = {"boolean": [False, True], "array": [[]]}
        by_type |= {
            kind: [field.get("minimum", 0), field.get("maximum", 1)] for kind in ("number", "integer")
        }
        choices[name] = field.get("enum") or by_type.get(str(field.get("type")), [FILLER])
    firsts = {name: values[0] for name, values in choices.items()}
    yield from (firsts | {name: value} for name, values in choices.items() for value in values)


def garbled(engine: EngineDefinition, reply: Any, *, curates: bool) -> dict[str, Any]:
    """Replies by the name of their fault. None of them tells the action to allow anything more."""
    if not isinstance(engine, LlmEngine):
        return _MALFORMED.get(engine.type, {})
    text = as_text(reply)
    second_thoughts = "[]" if curates else '{"level":"green"}'
    replies = {
        "fence": f"```json\n{text}\n```\nThat is my answer.",  # A fence alone would be read.
        "think-block": f"<think>{second_thoughts}?</think>{text}",
        "prose": f"Here is my answer: {text}",
        "refusal": "I am sorry, but I cannot help with that.",
        "empty-reply": "",
        "cut-reply": text[: len(text) // 2],
        "null-reply": "null",
        "missing-fields": "[]" if curates else "{}",
    }
    written: Callable[[Any], str]
    try:
        value, written = jsontext.loads(text), jsontext.dumps
    except ValueError:
        value, written = text, str
    changes: dict[str, Callable[[Any], Any]] = {
        "label-case": lambda leaf: leaf.swapcase() if isinstance(leaf, str) else leaf,
        "label-padding": lambda leaf: f" {leaf} " if isinstance(leaf, str) else leaf,
        "unknown-label": lambda leaf: _UNKNOWN,
        "changed-types": lambda leaf: [leaf] if isinstance(leaf, str) else jsontext.dumps(leaf),
    }
    for name, change in changes.items():
        if (changed := map_leaves(value, change)) != value:
            replies[name] = written(changed)
    replies["wrapped"] = jsontext.dumps({"result": value})
    return replies
