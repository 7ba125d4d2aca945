"""The action's decision. None of these calls stops the action, and making none means pass."""

from collections.abc import Iterable

from ._host import call, text


def pass_() -> None:
    call("response", "pass_")


def block(reason: str) -> None:
    call("response", "block", text(reason))


def reject_malformed(reason: str) -> None:
    call("response", "reject_malformed", text(reason))


def warn(message: str) -> None:
    call("response", "warn", text(message))


def filter_tools(tool_names: Iterable[str]) -> None:
    if isinstance(tool_names, str):
        raise TypeError("filter_tools() takes a list of tool names, not one str")
    call("response", "filter_tools", [text(name) for name in tool_names])


def set_metadata(key: str, value: str) -> None:
    call("response", "set_metadata", text(key), text(value))
