"""Plausible arguments for a tool, from its input schema, for an author to edit and label."""

from collections.abc import Iterator
from typing import Any

from gateway.model.catalog import Catalog
from gateway.model.jsonvalue import dig, items, members
from gateway.model.request import Request
from workbench.calls import Call
from workbench.cases.case import Case

_DEEPEST = 5
_FORMATS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T12:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "url": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def draft_cases(catalog: Catalog) -> Iterator[Case]:
    for namespace in catalog.namespaces:
        for tool in catalog.listed("tool", namespace):
            schema = tool.definition.get("inputSchema")
            arguments = _example(schema, schema, tool.name, 0)
            params = {"name": tool.name, "arguments": members(arguments)}
            hinted = {"readOnlyHint": "read-only", "destructiveHint": "destructive"}
            tags = [tag for hint, tag in hinted.items() if dig(tool.definition, "annotations", hint)]
            name = tool.name if namespace == catalog.namespaces[0] else f"{namespace}-{tool.name}"
            yield Case(name, Call(Request("tools/call", params, namespace)), tags=["draft", *tags])


def _example(schema: Any, root: Any, name: str, depth: int) -> Any:
    """Servers publish all manner of schemas, so whatever is not understood becomes a placeholder."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return f"<{name}>"
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    for key in ("examples", "enum"):
        if choices := items(schema, key):
            return choices[0]
    if isinstance(reference := schema.get("$ref"), str):
        return _example(dig(root, *reference.split("/")[1:]), root, name, depth + 1)
    if "type" not in schema and (options := items(schema.get("anyOf") or schema.get("oneOf"))):
        return _example(options[0], root, name, depth + 1)

    kinds = items(schema, "type") or [schema.get("type", "object" if "properties" in schema else "string")]
    match next((kind for kind in kinds if kind != "null"), None):
        case "object":
            required = [key for key in items(schema, "required") if isinstance(key, str)]
            return {key: _example(dig(schema, "properties", key), root, key, depth + 1) for key in required}
        case "array":
            return [_example(schema.get("items"), root, name, depth + 1)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    return _FORMATS.get(str(schema.get("format")), f"<{name}>")
