"""A form for a tool's arguments, from an input schema that any server may have written."""

from typing import Any

from gateway.engines.schema import ResultSchema
from gateway.model.jsonvalue import as_text, as_value, items, members


def fields(schema: dict[str, Any], arguments: dict[str, Any]) -> list[dict[str, Any]]:
    properties = members(schema, "properties")
    required = items(schema, "required")
    made = []
    for key in dict.fromkeys([*properties, *arguments]):
        about = _resolved(members(properties.get(key)), schema)
        kind = about.get("type") if isinstance(about.get("type"), str) else "any"
        options = items(about, "enum") or ([True, False] if kind == "boolean" else [])
        if options and all(isinstance(option, str) for option in options):
            kind = "string"
        made.append(
            {
                "key": key,
                "kind": kind,
                "required": key in required,
                "description": str(about.get("description") or ""),
                "options": [as_text(option) for option in options],
                "text": as_text(arguments[key]) if key in arguments else "",
            }
        )
    return made


def typed_value(kind: str, text: str) -> Any:
    """A field of no one type sends a number only if it is written as it will be sent: 1.10 is a version."""
    value = text if kind == "string" else as_value(text)
    return text if kind == "any" and not isinstance(value, dict | list) and as_text(value) != text else value


def _resolved(about: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Sees through the `anyOf` and `$defs` that generators write for optional values and enums."""
    choices = items(about, "anyOf")
    if len(real := [members(each) for each in choices if each != {"type": "null"}]) == 1:
        about = real[0] | about
    if isinstance(kinds := about.get("type"), list) and len(kinds) == 2 and "null" in kinds:
        about = about | {"type": kinds[1 - kinds.index("null")]}
    return members(members(schema, "$defs").get(str(about.get("$ref")).removeprefix("#/$defs/"))) | about


def misfit(schema: dict[str, Any], arguments: str) -> str | None:
    try:
        return ResultSchema(schema).error(arguments)
    except ValueError:  # The server's schema is not one, which says nothing about the call.
        return None
