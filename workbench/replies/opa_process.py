"""One real OPA on loopback, which runs one Rego and answers nobody but its parent."""

import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil

from gateway import reaper
from gateway.model.errors import InvalidInput, Problem
from gateway.rego import FOLDER, Rego
from workbench import exit_with_parent
from workbench.build import toolchains

_START_SECONDS = 120
_PLACE = re.compile(rf"({FOLDER}/[^:\n]+):(?:(\d+):)? *(.+)")
# It has a package of its own, since a rule in the project's `system.authz` would add to the usual one.
_ACCESS = """package {package}

default allow := false

allow if {{
	input.identity == "{token}"
	input.method == "POST"
	array.slice(input.path, 0, 2) == ["v1", "data"]
}}
"""


class OpaProcess:
    def __init__(self, rego: Rego) -> None:
        """Blocks until it listens. Raises InvalidInput with the file and line of each mistake."""
        self.token = secrets.token_hex(32)
        self._lines: deque[str] = deque(maxlen=100)
        self._family: list[psutil.Process] = []
        try:
            program = toolchains.program("opa")
            # OPA reads its files once, so nothing is left on disk to be edited or cleaned up.
            with tempfile.TemporaryDirectory() as folder:
                self._start(program, rego, Path(folder))
                try:
                    self.url = f"http://127.0.0.1:{self._port(Path(folder).name)}"
                except BaseException:
                    self.stop()
                    raise
        except (toolchains.ToolchainError, OSError) as error:
            raise InvalidInput(
                [Problem(f"OPA is needed to run it, and did not start: {error}", FOLDER)]
            ) from None

    def _start(self, program: Path, rego: Rego, folder: Path) -> None:
        package = f"workbench_{secrets.token_hex(8)}"
        access = _ACCESS.format(package=package, token=self.token).encode()
        for name, content in (rego.contents() | {"access.rego": access}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        command = [
            *(program, "run", "--server", "--skip-version-check", "--addr=127.0.0.1:0", "--log-level=error"),
            *("--authentication=token", "--authorization=basic", "--shutdown-grace-period=0"),
            f"--set=default_authorization_decision=/{package}/allow",
            # Relative, because OPA takes what precedes a colon, such as a drive, for a place in `data`.
            *(f"{folder.name}/{name}" for name in (FOLDER, "access.rego")),
        ]
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", exit_with_parent.__file__, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder.parent,
            env=toolchains.environment(program),
            **reaper.OWN_SESSION,  # Interrupting a cell must not end it.
            encoding="utf-8",
            errors="replace",
        )
        self._reader = threading.Thread(target=self._read_log, name="opa", daemon=True)
        self._reader.start()

    def _read_log(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.append(line)

    def _port(self, folder: str) -> int:
        """OPA takes a free one itself, so nobody can get there first. It does not say which."""
        deadline = time.monotonic() + _START_SECONDS
        while self.alive:
            with suppress(psutil.NoSuchProcess):
                self._family = psutil.Process(self._process.pid).children(recursive=True)
                for held in (each for member in self._family for each in member.net_connections("tcp4")):
                    if held.status == psutil.CONN_LISTEN and held.laddr:
                        return held.laddr.port
            if time.monotonic() > deadline:
                raise TimeoutError(f"it was not listening after {_START_SECONDS} seconds.")
            time.sleep(0.01)
        self._reader.join(1)
        said = "".join(self._lines).replace("\\", "/").replace(f"{folder}/", "")
        places = [Problem(text, file, int(line or 0) or None) for file, line, text in _PLACE.findall(said)]
        raise InvalidInput(places or [Problem(f"OPA did not start: {said.strip()}", FOLDER)])

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return not self.alive

    def stop(self) -> None:
        """Blocks, briefly."""
        for member in self._family:
            with suppress(psutil.Error):
                member.kill()
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()
