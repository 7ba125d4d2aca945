"""A request's headers by name."""

from starlette.types import Scope


def joined_headers(scope: Scope) -> dict[bytes, bytes]:
    """The values of a repeated one are joined, as HTTP says, so that no copy hides behind another."""
    headers = dict(fields := scope["headers"])
    if len(headers) == len(fields):
        return headers
    values: dict[bytes, list[bytes]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: b", ".join(copies) for name, copies in values.items()}
