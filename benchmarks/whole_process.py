"""Measuring a program from its start to its end, in this checkout or in one of the last release."""

import os
import subprocess
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import psutil

from benchmarks.harness import Samples

_SAMPLE_SECONDS = 0.1


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the resident memory of it and its children together. Pages that they share count twice."""


def add_released_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--released",
        type=lambda path: Path(path, ".venv", "bin", "python").absolute(),
        metavar="PATH",
        help="only compare with this checkout of the last release, which has its own .venv",
    )


def cache_bytecode_in(folder: Path) -> None:
    """As after an installation. Otherwise a checkout may compile its source at every start."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")


def measure(command: Sequence[object], folder: Path, environment: Mapping[str, str] | None = None) -> Usage:
    """The exit status must be 0."""
    started, ended, together = perf_counter(), threading.Event(), [0]

    def sample(parent: psutil.Process) -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error):
                together.append(sum(each.memory_info().rss for each in (parent, *parent.children())))

    with (folder / "output.txt").open("w") as output:
        env = {**os.environ, **(environment or {})}
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=env, stdout=output, stderr=output)
        threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        ended.set()
    if process.returncode:
        sys.exit(f"{command[0]} failed:\n{(folder / 'output.txt').read_text()[-2000:]}")
    alone = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, max(alone, *together) / 1e6)


COMPARISON = ["Released", "Now", "By the clock", "In CPU time", "Peak memory, released", "Now"]


def compared(released: Sequence[Usage], now: Sequence[Usage]) -> list[str]:
    """The cells under COMPARISON. The ratios are of medians."""
    (old, old_cpu, old_memory), (new, new_cpu, new_memory) = (
        map(Samples, zip(*runs, strict=True)) for runs in (released, now)
    )
    ratios = (f"{before.median / after.median:.2f}x" for before, after in ((old, new), (old_cpu, new_cpu)))
    peaks = (f"{max(each.values):.0f} MB" for each in (old_memory, new_memory))
    return [old.show("s"), new.show("s"), *ratios, *peaks]
