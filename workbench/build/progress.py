"""How slow work tells a person what it is doing."""

import sys
from collections.abc import Callable

Progress = Callable[[str], None]
"""Receives one short line for each step. It may be called from any thread."""


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def report_installs_only(line: str) -> None:
    """For callers who asked for no progress: a wait of minutes must still be explained."""
    if line.startswith(("Install", "Download")):
        to_stderr(line)
