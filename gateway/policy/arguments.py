"""What a server may take an argument to be, going by the tool's own schema.

It supplies a value that is left out, and may convert one of another type. A deny must hold for the result.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from gateway.config.policy import Predicate
from gateway.model.jsonvalue import ABSENT, dig, items, members, pointer_path, same

_TYPES = {bool: "boolean", str: "string", list: "array", dict: "object", type(None): "null"}
_MOST_ALTERNATIVES = 64


def may_hold(predicate: Predicate, arguments: dict[str, Any], tool: dict[str, Any]) -> bool:
    """For a comparison that fails on the request as it was sent."""
    path, root = pointer_path(predicate.pointer), members(tool, "inputSchema")
    if predicate.operator == "exists" or path[:1] != ("arguments",):
        return False
    schemas = list(_alternatives([root], root))
    value: Any = arguments
    for token in path[1:]:
        index = int(token) if token.isdecimal() and len(token) < 18 else None
        declared = [dig(each, "properties", token) for each in schemas]
        declared += [each.get("items") for each in schemas if index is not None]
        if not (schemas := list(_alternatives(declared, root))):
            return False
        if isinstance(value, list) and index is not None:
            if index >= len(value):
                return False  # No server makes a list longer.
            value = value[index]
        else:
            value = members(value).get(token, ABSENT)
        if value is ABSENT or value is None:
            value = next((each["default"] for each in schemas if "default" in each), value)
        elif not _is_declared(value, schemas):
            return True
    is_negative = predicate.operator.startswith("not_")
    return any(_alike(value, operand) for operand in predicate.values or [predicate.value]) != is_negative


def _alternatives(schemas: list[Any], root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each with those that it refers to. The bound ends a cycle."""
    waiting = [each for each in schemas if isinstance(each, dict)]
    for _ in range(_MOST_ALTERNATIVES):
        if not waiting:
            return
        yield (schema := waiting.pop(0))
        further = [each for key in ("anyOf", "oneOf", "allOf") for each in items(schema, key)]
        if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
            further.append(dig(root, *pointer_path(reference[1:])))
        waiting += [each for each in further if isinstance(each, dict)]


def _is_declared(value: Any, schemas: list[dict[str, Any]]) -> bool:
    types = [name for each in schemas if "type" in each for name in items(each, "type") or [each["type"]]]
    if not types:
        return True
    if type(value) in _TYPES:
        return _TYPES[type(value)] in types
    # 1.5 for an integer may be rounded either way.
    return "number" in types or ("integer" in types and Decimal(value) == Decimal(value).to_integral_value())


def _alike(value: Any, operand: Any) -> bool:
    are_numbers = all(type(each) in (int, float, Decimal) for each in (value, operand))
    return bool(value == operand) if are_numbers else same(value, operand)
