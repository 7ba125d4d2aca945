"""The resources that a result points to."""

from typing import Any

from gateway.model.jsonvalue import members


def linked_uris(result: dict[str, Any]) -> list[str]:
    """Of links and embedded resources in a tool's result or a prompt, and of the parts of a resource."""
    blocks = _objects(result.get("content"))
    if "messages" in result:
        blocks += (
            each for message in _objects(result["messages"]) for each in _objects(message.get("content"))
        )
    holders = [
        each if each.get("type") == "resource_link" else members(each, "resource")
        for each in blocks
        if "uri" in each or "resource" in each
    ]
    if "contents" in result:
        holders += _objects(result["contents"])
    return [uri for each in holders if isinstance(uri := each.get("uri"), str)] if holders else []


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
