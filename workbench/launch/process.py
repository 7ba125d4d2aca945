"""The gateway's process, as the notebook sees it: starting it, stopping it, and finding the last one."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from gateway import reaper
from gateway.files import write_atomic
from gateway.model.errors import Error
from gateway.server.process import leaving_no_children
from workbench.launch.stop_file import stop_file
from workbench.versioned import read_versioned

LISTENERS = ("management", "mcp", "inference")
STOP_SECONDS = 8
LOG = Path(".workbench", "gateway.log")
_MODULE = "workbench.launch.child"
_RECORD = Path(".workbench", "launch.json")
_VERSION = 1


class Recorded(NamedTuple):
    """What a project's folder says of its latest launch. It holds no token and no server's address."""

    process: psutil.Process | None
    """None once it has ended."""
    ports: dict[str, int]
    given_servers: list[str]
    """The names of those that its caller added to the project's own."""


def last_recorded(root: Path) -> Recorded:
    try:
        last = read_versioned(root / _RECORD, _VERSION)
    except (FileNotFoundError, ValueError):
        last = {}
    running = None
    with suppress(psutil.Error, KeyError, TypeError, ValueError):
        process = psutil.Process(last["pid"])
        # The number may since have gone to another program, or have come with a copy of the folder.
        if _MODULE in process.cmdline() and Path(process.cwd()) == root:
            running = process
    given = last.get("given_servers")
    names = list(map(str, given)) if isinstance(given, list) else []
    return Recorded(running, {name: _port(last.get(name)) for name in LISTENERS}, names)


def log_end(root: Path, lines: int) -> str:
    """Of the project's latest launch, whoever made it. The gateway has redacted it."""
    try:
        written = (root / LOG).read_text("utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        return ""
    return "\n".join(written[max(len(written) - lines, 0) :])


class Child:
    def __init__(self, root: Path, folder: Path, orders: dict[str, Any]) -> None:
        """It starts to load, and touches neither the state nor a port until `replace_last_launch`."""
        self._root = root
        self._was_stopped = False
        self._output = folder / "crash.log"
        with self._output.open("ab") as output:
            self._output_start = output.tell()
            self._popen = subprocess.Popen(
                # -P keeps a project's own files from being imported in place of ours.
                [sys.executable, "-P", "-m", _MODULE],
                cwd=root,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                **reaper.OWN_SESSION,
            )
        self.pid = self._popen.pid
        self._process = psutil.Process(self.pid)
        stop_file(root, self.pid).unlink(missing_ok=True)  # The number may have been used before.
        self._tell({**orders, "parent": os.getpid(), "stop_file": str(stop_file(root, self.pid))})

    @property
    def alive(self) -> bool:
        return self._popen.poll() is None

    @property
    def has_crashed(self) -> bool:
        return bool(self._popen.poll()) and not self._was_stopped

    @property
    def ending(self) -> str | None:
        """How it ended, in a sentence."""
        if (status := self._popen.poll()) is None:
            return None
        if self._was_stopped:
            return "It was stopped."
        if status == 0:
            return "Another launch or program stopped it."
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"It ended unexpectedly ({cause})."

    def replace_last_launch(self) -> None:
        """End it, even if another kernel started it, and let this one go on with its ports."""
        last = last_recorded(self._root)
        if last.process and last.process.pid != self.pid:
            _stop(last.process, self._root)
        (self._root / LOG).write_bytes(b"")
        self._tell(last.ports)

    def ready(self) -> tuple[dict[str, int], list[str]]:
        """Returns once it serves, with its ports and the names of the servers that it was given."""
        assert self._popen.stdout
        answer = json.loads(self._popen.stdout.readline() or "{}")
        if "ports" not in answer:
            raise Error(answer.get("error") or f"The gateway ended as it started.\n{self.final_output()}")
        return answer["ports"], answer["given_servers"]

    def record(self, ports: dict[str, int], given_servers: list[str]) -> None:
        """For the next launch, from this kernel or another."""
        record = {"version": _VERSION, "pid": self.pid, **ports, "given_servers": given_servers}
        write_atomic(self._root / _RECORD, json.dumps(record))

    def stop(self) -> None:
        assert self._popen.stdin and self._popen.stdout
        with suppress(OSError):
            self._popen.stdin.close()
        if self.alive:
            self._was_stopped = True
            _stop(self._process, self._root)
        self._popen.wait()
        self._popen.stdout.close()

    def final_output(self) -> str:
        from gateway.redaction import Redactor

        lines = self._output.read_bytes()[self._output_start :].decode(errors="replace").splitlines()
        return Redactor().text("\n".join(lines[-8:]))

    def _tell(self, message: dict[str, Any]) -> None:
        assert self._popen.stdin
        with suppress(OSError):  # It has ended, which `ready` reports.
            self._popen.stdin.write(json.dumps(message).encode() + b"\n")
            self._popen.stdin.flush()


def _port(value: Any) -> int:
    return value if isinstance(value, int) and 1024 <= value <= 65535 else 0


def _stop(process: psutil.Process, root: Path) -> None:
    """Whoever started it reaps it, so a zombie counts as gone."""
    ask = stop_file(root, process.pid).touch if sys.platform == "win32" else process.terminate
    with leaving_no_children(process.pid), suppress(psutil.NoSuchProcess):
        for end in (ask, process.kill):
            try:
                end()
            except OSError:  # The project's folder has gone.
                continue
            deadline = time.monotonic() + STOP_SECONDS
            while time.monotonic() < deadline:
                if not reaper.is_running(process):
                    return
                time.sleep(0.01)
