"""The action's log. `print` writes to it too."""

from ._host import call, text


def info(message: str) -> None:
    call("log", "info", text(message))


def warn(message: str) -> None:
    call("log", "warn", text(message))


def error(message: str) -> None:
    call("log", "error", text(message))
