"""The gateway's process, as the notebook sees it: starting it, stopping it, and finding the last one."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gateway.files import write_atomic
from gateway.model.errors import Error
from gateway.server.process import leaving_no_children
from workbench.versioned import read_versioned

LISTENERS = ("management", "mcp", "inference")
STOP_SECONDS = 8
_MODULE = "workbench.launch.child"
_VERSION = 1


class Child:
    def __init__(self, root: Path, folder: Path, orders: dict[str, Any]) -> None:
        """It starts to load, and touches neither the state nor a port until `replace_last_launch`."""
        self._root = root
        self._record = folder / "launch.json"
        self.log = Path(orders["options"]["log_file"])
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
                start_new_session=True,  # Interrupting a cell signals the kernel's whole process group.
            )
        self.pid = self._popen.pid
        self._process = psutil.Process(self.pid)
        self._tell({**orders, "parent": os.getpid()})

    @property
    def alive(self) -> bool:
        return self._popen.poll() is None

    def replace_last_launch(self) -> None:
        """End it, even if another kernel started it, and let this one go on with its ports."""
        last = self._last()
        with suppress(psutil.Error, KeyError, TypeError, ValueError):
            process = psutil.Process(last["pid"])
            # The number may since have gone to another program, or have come with a copy of the folder.
            if process.pid != self.pid and _MODULE in process.cmdline() and Path(process.cwd()) == self._root:
                _stop(process)
        self.log.write_bytes(b"")
        self._tell({name: _port(last.get(name)) for name in LISTENERS})

    def ports(self) -> dict[str, int]:
        """Returns once they are served."""
        assert self._popen.stdout
        answer = json.loads(self._popen.stdout.readline() or "{}")
        if "ports" not in answer:
            raise Error(answer.get("error") or f"The gateway ended as it started.\n{self.final_output()}")
        ports: dict[str, int] = answer["ports"]
        return ports

    def record(self, ports: dict[str, int]) -> None:
        """For the next launch, from this kernel or another."""
        write_atomic(self._record, json.dumps({"version": _VERSION, "pid": self.pid, **ports}))

    def stop(self) -> None:
        assert self._popen.stdin and self._popen.stdout
        with suppress(OSError):
            self._popen.stdin.close()
        if self.alive:
            _stop(self._process)
        self._popen.wait()
        self._popen.stdout.close()

    def final_output(self) -> str:
        from gateway.redaction import Redactor

        lines = self._output.read_bytes()[self._output_start :].decode(errors="replace").splitlines()
        return Redactor().text("\n".join(lines[-8:]))

    def _tell(self, message: dict[str, Any]) -> None:
        assert self._popen.stdin
        with suppress(OSError):  # It has ended, which `ports` reports.
            self._popen.stdin.write(json.dumps(message).encode() + b"\n")
            self._popen.stdin.flush()

    def _last(self) -> dict[str, Any]:
        try:
            return read_versioned(self._record, _VERSION)
        except (FileNotFoundError, ValueError):
            return {}


def _port(value: Any) -> int:
    return value if isinstance(value, int) and 1024 <= value <= 65535 else 0


def _stop(process: psutil.Process) -> None:
    """Whoever started it reaps it, so a zombie counts as gone."""
    with leaving_no_children(process.pid), suppress(psutil.NoSuchProcess):
        for end in (process.terminate, process.kill):
            end()
            deadline = time.monotonic() + STOP_SECONDS
            while time.monotonic() < deadline:
                if process.status() == psutil.STATUS_ZOMBIE:
                    return
                time.sleep(0.01)
