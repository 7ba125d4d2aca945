"""Lists and mappings as one line of a form. What would not read back the same is shown as JSON."""

from contextlib import suppress
from typing import Any

from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import as_value

_LISTS = ("tools", "roles", "tool", "known", "destination_fields", "text_fields", "harmless_tools")
_BY_TOOL = ("trusted_fields", "asked_by")
KEYS = (*_LISTS, *_BY_TOOL, "labels")


def as_line(key: str, value: Any) -> str:
    if not value:
        return ""
    if key in _BY_TOOL:
        line = "; ".join(f"{tool}: {', '.join(items)}" for tool, items in value.items())
    else:
        line = ", ".join(map("=".join, value.items()) if key == "labels" else value)
    with suppress(Error):
        if from_line(key, line) == value:
            return line
    return jsontext.dumps(value)


def from_line(key: str, line: str) -> Any:
    """None for an empty line."""
    if isinstance(value := as_value(line.strip()), list | dict):
        return value
    if key in _BY_TOOL:
        pairs = _pairs(
            _items(line, ";"), ":", "Write each tool once, as TOOL: ONE, TWO with ; between tools."
        )
        return {tool: _items(items, ",") for tool, items in pairs.items()} or None
    if key == "labels":
        return (
            _pairs(_items(line, ","), "=", "Write each label once, as KEY=VALUE, with commas between them.")
            or None
        )
    return _items(line, ",") or None


def _items(line: str, separator: str) -> list[str]:
    return [each.strip() for each in line.split(separator) if each.strip()]


def _pairs(items: list[str], sign: str, advice: str) -> dict[str, str]:
    pairs = {
        name.strip(): text.strip() for name, found, text in (each.partition(sign) for each in items) if found
    }
    if len(pairs) != len(items):
        raise Error(advice)
    return pairs
