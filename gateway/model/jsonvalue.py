"""Reading and rewriting JSON values whose shape someone else chose."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from gateway.model import jsontext

ABSENT = object()
KeyPath = tuple[str | int, ...]


def dig(value: Any, *path: str | int) -> Any:
    """The value at that path, or None."""
    try:
        for part in path:
            if isinstance(value, dict):
                value = value.get(part)
            elif isinstance(value, list):
                value = value[part]  # type: ignore[index]
            else:
                return None
    except (IndexError, TypeError):
        return None
    return value


def members(value: Any, *path: str) -> dict[str, Any]:
    """The object at that path, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any, *path: str | int) -> list[Any]:
    """The list at that path, or an empty one."""
    return found if isinstance(found := dig(value, *path), list) else []


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Every text, number and boolean, with its path."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    elif value is not None:
        yield path, value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    return [map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)


def replaced(container: Any, path: KeyPath, value: Any) -> Any:
    """A copy with the value at that path, or with no such member if the value is ABSENT."""
    if not path:
        return value
    changed: Any = list(container) if isinstance(path[0], int) else dict(members(container))
    changed[path[0]] = replaced(dig(container, path[0]), path[1:], value)
    if changed[path[0]] is ABSENT:
        del changed[path[0]]
    return changed


@lru_cache(maxsize=4096)
def pointer_path(pointer: str) -> tuple[str, ...]:
    """The keys of an RFC 6901 pointer."""
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:])


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else jsontext.dumps(value)


def as_value(text: str) -> Any:
    """What the text says as JSON, or else the text."""
    try:
        return jsontext.loads(text)
    except ValueError:
        return text


def same(left: Any, right: Any) -> bool:
    """Typed equality: Python alone would take 1, 1.0 and true for one value."""
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right)
