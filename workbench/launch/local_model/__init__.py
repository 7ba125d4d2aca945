"""A real language model on this machine.

weights         a file, a folder or a Hugging Face name becomes one GGUF file
hub             downloads from Hugging Face
conversion      safetensors become GGUF, by Ollama's import or by `granite`
ollama          the usual server, whose templates `chat_template` writes
llama_cpp       the other server
server          the process of either
threads         how many cores a model takes
"""

import os
import threading
from collections.abc import Sequence
from typing import Any, Self

from gateway.model.errors import Error
from workbench.build import toolchains
from workbench.build.progress import Progress, to_stderr
from workbench.launch.local_model import llama_cpp, ollama, weights
from workbench.launch.local_model.options import LLAMA_CPP, Options
from workbench.launch.local_model.server import Server
from workbench.launch.local_model.steps import Steps

DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"
_TIMEOUT_MS = 600_000
"""One core takes minutes to read a prompt that fills the default context."""

_lock = threading.Lock()
_running: dict[str, "LocalModel"] = {}


class LocalModel:
    """A model that is being served. Use it as `gate.connection = project.connect(**model.connection)`."""

    def __init__(self, name: str, server: Server | ollama.Borrowed, options: Options) -> None:
        self.name = name
        self.url = f"{server.origin}/v1"
        self._server, self._options = server, options

    @property
    def connection(self) -> dict[str, Any]:
        """The arguments for `project.connect`."""
        # Requests that are sent together would only wait in line, while their time runs out.
        return {
            "name": "local",
            "model": self.name,
            "url": self.url,
            "timeout_ms": _TIMEOUT_MS,
            "concurrency": 1,
        }

    @property
    def alive(self) -> bool:
        return self._server.alive

    @property
    def log(self) -> str:
        """The server's latest output."""
        return self._server.log

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Local model {self.name}: {self.url if self.alive else 'stopped'}"


def local_model(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    server: str | None = None,
    port: int | None = None,
    context: int = 8192,
    max_tokens: int = 1024,
    threads: int | None = None,
    args: Sequence[str] = (),
    timeout: float | None = None,
    progress: Progress | None = None,
) -> LocalModel:
    """Serve a Hugging Face `owner/repository[:quantization]`, a GGUF file or a folder, on loopback.

    It ends with this process. Asking again gives the same server, or replaces it if the options differ.
    `server` is "ollama", "llama.cpp" or the URL of a running Ollama. `args` go to `llama-server`, and so
    choose llama.cpp. `context` and `max_tokens`, the longest reply, are in tokens. `timeout` is in seconds.
    """
    options = Options.checked(server, context, max_tokens, threads, args)
    if port is not None and type(port) is not int:
        raise Error("port= takes a whole number.")
    if timeout is not None and not isinstance(timeout, int | float):
        raise Error("timeout= takes a number of seconds.")
    if progress and not callable(progress):
        raise Error("progress= takes a function of each line, such as print.")
    steps = Steps(progress or to_stderr, timeout)
    if options.url and port is not None:
        raise Error("A running Ollama has its own port. Leave out port=.")
    with _lock:
        held = ollama.held_model(options.url, model) if options.url else None
        source = held or weights.locate(model)
        if (earlier := _running.get(str(source))) and earlier.alive:
            if earlier._options == options and (port is None or earlier.url.endswith(f":{port}/v1")):
                return earlier
            earlier.close()
        _running[str(source)] = LocalModel(*_serve(source, options, port, steps), options)
        return _running[str(source)]


def _serve(
    source: str | weights.Source, options: Options, port: int | None, steps: Steps
) -> tuple[str, Server | ollama.Borrowed]:
    """The model's name at its server, and the server."""
    if isinstance(source, str):
        return ollama.borrow(source, None, options, steps)
    if not options.url:  # It is the smaller download, so a machine that it does not run on is told first.
        toolchains.program("llama-server" if options.server == LLAMA_CPP else "ollama", steps.report)
    file = weights.provide(source, steps, allow_parts=options.server == LLAMA_CPP)
    if options.url:
        return ollama.borrow(source.name, file, options, steps)
    serve = llama_cpp.serve if options.server == LLAMA_CPP else ollama.serve
    return serve(source.name, file, options, port, steps)
