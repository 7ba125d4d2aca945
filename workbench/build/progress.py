"""How slow work tells a person what it is doing."""

import sys
from collections.abc import Callable

Progress = Callable[[str], None]
"""Receives one short line for each step. It may be called from any thread."""


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
