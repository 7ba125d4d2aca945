"""A model server's process, which listens on loopback and ends with ours."""

import shutil
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gateway import reaper
from gateway.files import cache_dir
from gateway.model.errors import Error
from workbench import exit_with_parent
from workbench.launch.local_model.steps import Steps

HOST = "127.0.0.1"


class Server:
    def __init__(
        self,
        command: Sequence[str | Path],
        environment: dict[str, str],
        port: int,
        folder: Path | None = None,
    ) -> None:
        """`folder` is deleted when the server is closed."""
        self.origin = f"http://{HOST}:{port}"
        self._folder = folder
        self._lines: deque[str] = deque(maxlen=500)
        self._process = subprocess.Popen(
            [sys.executable, "-I", exit_with_parent.__file__, *command],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            **reaper.OWN_SESSION,  # Interrupting a cell must not stop the model.
        )
        # Ollama runs the model in a child, which outlives it if it crashes or has to be killed.
        reaper.watch(self._process.pid)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._watcher = threading.Thread(target=self._end_children, daemon=True)
        self._watcher.start()

    @property
    def alive(self) -> bool:
        return self._watcher.is_alive()

    @property
    def log(self) -> str:
        return "".join(self._lines.copy())

    def wait_until(self, is_ready: Callable[[], bool], steps: Steps, failure: str) -> None:
        while self.alive:
            if is_ready():
                return
            steps.check_time()
            time.sleep(0.1)
        self._reader.join()
        # On a busy machine a server may exit before its log is written.
        ending = "".join(f"  {line}" for line in list(self._lines)[-8:]).rstrip()
        raise Error(failure + (f" Its last words were:\n{ending}" if ending else ""))

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._folder and self.alive:  # Once the port is free, the folder may be another server's.
            shutil.rmtree(self._folder, ignore_errors=True)
        assert self._process.stdin
        self._process.stdin.close()
        self._watcher.join()
        self._reader.join()

    def _read_log(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.append(line)

    def _end_children(self) -> None:
        self._process.wait()
        reaper.end([self._process.pid])
        reaper.forget(self._process.pid)


@contextmanager
def claimed_port(name: str | None, wanted: int | None, steps: Steps) -> Iterator[int]:
    """A free port, which no other kernel chooses until the block ends.

    A named model keeps its port from day to day if it can, so that the URL in wanaku.yaml stays right.
    """
    usual = 20000 + zlib.crc32(name.encode()) % 10000 if name else 0
    with steps.alone(cache_dir("models") / "ports.lock", "start its model"):
        yield _first_free((usual, 0) if wanted is None else (wanted,))


def _first_free(ports: tuple[int, ...]) -> int:
    for port in ports:
        try:
            with socket.create_server((HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError):
            continue
    raise Error(f"Port {ports[0]} is in use or not allowed. Choose another, or leave port= out.")
