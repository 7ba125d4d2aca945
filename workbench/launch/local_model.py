"""A real language model on this machine: llama.cpp's server, on loopback."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import httpx

from gateway.model.errors import Error
from workbench import exit_with_parent
from workbench.build import toolchains
from workbench.build.progress import Progress, to_stderr

_HOST = "127.0.0.1"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?", re.ASCII)
_EXIT_WITH_PARENT = Path(exit_with_parent.__file__)

_lock = threading.Lock()
_running: dict[str, "LocalModel"] = {}


class LocalModel:
    """A running server. Use it as `gate.connection = project.connect(**model.connection)`."""

    def __init__(self, name: str, options: tuple[str, ...], port: int) -> None:
        self.name = name
        self.url = f"http://{_HOST}:{port}/v1"
        self._options, self._port = options, port
        self._lines: deque[str] = deque(maxlen=500)
        program = toolchains.program("llama-server")
        environment = toolchains.environment(program)
        environment.pop("LLAMA_API_KEY", None)  # The connection carries no key.
        listening = ("--host", _HOST, "--port", str(port), "--alias", name, "--no-webui", "--no-slots")
        self._process = subprocess.Popen(
            [sys.executable, "-I", _EXIT_WITH_PARENT, program, *options, *listening],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # Interrupting a cell must not stop the model.
        )
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    @property
    def connection(self) -> dict[str, str]:
        """The arguments for `project.connect`."""
        return {"name": "local", "model": self.name, "url": self.url}

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def log(self) -> str:
        """The server's latest output."""
        return "".join(self._lines.copy())

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()
        self._reader.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Local model {self.name}: {self.url if self.alive else 'stopped'}"

    def _read_log(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.append(line)

    def _wait_until_ready(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with httpx.Client(trust_env=False, timeout=2) as client:
            while self.alive:
                try:
                    if client.get(f"{self.url}/health").is_success:
                        return
                except httpx.TransportError:
                    pass  # It is not listening yet.
                if time.monotonic() > deadline:
                    raise Error(f"{self.name} was not ready in {timeout:g} s. Pass a larger timeout=.")
                time.sleep(0.1)
        self._reader.join()
        final_output = "".join(f"  {line}" for line in list(self._lines)[-8:]).rstrip()
        # On a busy machine llama.cpp may exit before its log is written.
        raise Error(
            f"llama.cpp could not serve {self.name}. Check that the model is whole and fits in memory, "
            "and any args=." + (f" Its last words were:\n{final_output}" if final_output else "")
        )


def local_model(
    model: str | os.PathLike[str],
    *,
    port: int | None = None,
    context: int = 8192,
    args: Sequence[str] = (),
    timeout: float = 1800,
    progress: Progress | None = None,
) -> LocalModel:
    """Serve a GGUF file, or a Hugging Face `owner/repository[:quantization]`, until this process ends.

    Asking again gives the same server, or replaces it if the options differ. `context` is in tokens,
    `args` go to `llama-server`, and `timeout` is in seconds and covers any download.
    """
    if isinstance(args, str):
        raise Error("args= takes a list, such as ['--threads', '4'].")
    name, source = _locate(model)
    options = (*source, "--ctx-size", str(context), *map(str, args))
    with _lock:
        if (earlier := _running.get(source[1])) and earlier.alive:
            if earlier._options == options and port in (None, earlier._port):
                return earlier
            earlier.close()
        if source[0] == "--hf-repo":
            (progress or to_stderr)(f"Starting {name}. The first time, llama.cpp downloads it.")
        server = LocalModel(name, options, _free_port(name, port))
        try:
            server._wait_until_ready(timeout)
        except BaseException:
            server.close()
            raise
        _running[source[1]] = server
        return server


def _locate(model: str | os.PathLike[str]) -> tuple[str, tuple[str, ...]]:
    """The model's name, and the flags that load it."""
    given = os.fspath(model)
    path = Path(given).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise Error(f"{path} is not a GGUF file. Download the model's .gguf, or convert it to one.")
        return path.stem, ("--model", str(path.resolve()), "--offline")
    if path.is_dir():
        raise Error(f"{path} is a folder. Name the .gguf file in it.")
    if isinstance(model, str) and path.suffix.lower() != ".gguf" and _HUB_NAME.fullmatch(given):
        return given, ("--hf-repo", given)
    raise Error(f"There is no file {path}. Give a .gguf file, or a hub name: 'owner/repository[:Q4_K_M]'.")


def _free_port(name: str, wanted: int | None) -> int:
    """A model keeps its port from day to day if it can, so that the URL in wanaku.yaml stays right."""
    usual = 20000 + zlib.crc32(name.encode()) % 10000
    for port in (usual, 0) if wanted is None else (wanted,):
        try:
            with socket.create_server((_HOST, port)) as probe:
                return int(probe.getsockname()[1])
        except (OSError, OverflowError):
            continue
    raise Error(f"Port {wanted} is in use or not allowed. Choose another, or leave port= out.")
