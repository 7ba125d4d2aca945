"""Serving with Ollama, which holds a build for each kind of processor and loads the one that fits."""

import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from gateway.files import cache_dir
from gateway.model.errors import Error
from workbench.build import toolchains
from workbench.launch.local_model import chat_template, gguf_file
from workbench.launch.local_model.options import Options
from workbench.launch.local_model.server import HOST, Server, claimed_port
from workbench.launch.local_model.steps import Steps, megabytes
from workbench.launch.local_model.threads import default_threads

_LONGEST_PART = 80


class Refused(Error):
    """Ollama answered with an error. The message is its own."""


class Api:
    def __init__(self, origin: str, steps: Steps, store: Path | None = None) -> None:
        """`store` is the folder of a server that we started."""
        self._origin, self._steps, self._store = origin, steps, store
        self._linked: dict[Path, tuple[int, int]] = {}

    def create(self, name: str, **recipe: Any) -> None:
        try:
            self.post("/api/create", model=name, **recipe)
        finally:
            for file, times in self._linked.items():  # Ollama sets them to now, through the link.
                os.utime(file, ns=times)

    def post(self, path: str, **body: Any) -> None:
        self._send("POST", path, json=body | {"stream": False})

    def models(self) -> list[str]:
        reply = self._send("GET", "/api/tags", allow=404, timeout=30)
        try:
            return [each["name"] for each in reply.json()["models"]]
        except (ValueError, LookupError, TypeError):
            raise Error("The server= is not an Ollama. For any other, use project.connect.") from None

    def add_file(self, file: Path, sha256: str) -> str:
        """Returns the file's name in the store."""
        digest = f"sha256:{sha256}"
        if (
            self._store
        ):  # A link saves a copy of some gigabytes. Windows allows only some users a symbolic one.
            blob = self._store / "blobs" / f"sha256-{sha256}"
            blob.parent.mkdir(parents=True, exist_ok=True)
            stat = file.stat()
            times = (stat.st_atime_ns, stat.st_mtime_ns)
            for link in (blob.symlink_to, blob.hardlink_to):
                with suppress(OSError):
                    os.utime(file, ns=times)  # If we may not, neither may Ollama, and it needs a copy.
                    link(file.resolve())
                    self._linked[file] = times
                    return digest
        if not self._send("HEAD", f"/api/blobs/{digest}", allow=404).is_success:
            self._steps.report(f"Copying {megabytes(file.stat().st_size)} to Ollama")
            with file.open("rb") as content:
                self._send("POST", f"/api/blobs/{digest}", content=content)
        return digest

    def _send(self, method: str, path: str, allow: int = 200, **request: Any) -> httpx.Response:
        request.setdefault("timeout", httpx.Timeout(self._steps.seconds_left, connect=10))
        try:
            reply = httpx.request(method, self._origin + path, trust_env=False, **request)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            self._steps.check_time()
            advice = "It may have run out of memory." if self._store else "Start it, or leave out server=."
            raise Error(f"Ollama did not answer ({error}). {advice}") from None
        if reply.is_success or reply.status_code == allow:
            return reply
        try:
            raise Refused(str(reply.json()["error"]).strip())
        except (ValueError, LookupError, TypeError):
            raise Refused(f"Ollama answered HTTP {reply.status_code}") from None


class Borrowed:
    """An Ollama that somebody else started. Closing unloads the model, and leaves the server running."""

    log = ""

    def __init__(self, origin: str, name: str) -> None:
        self.origin, self._name = origin, name
        self.alive = True

    def close(self) -> None:
        if self.alive:
            self.alive = False
            with suppress(Error):
                Api(self.origin, Steps(print, 30)).post("/api/generate", model=self._name, keep_alive=0)


def start(name: str | None, port: int | None, steps: Steps, home: Path | None = None) -> tuple[Server, Api]:
    """An Ollama with an empty store, so that it touches neither the user's nor another kernel's."""
    try:
        return _start(name, port, steps, home)
    except Error as error:
        if "bind:" not in str(error):
            raise
    return _start(name, port, steps, home)  # Another program took the port after we had chosen it.


def _start(name: str | None, port: int | None, steps: Steps, home: Path | None) -> tuple[Server, Api]:
    program = toolchains.program("ollama", steps.report)
    with claimed_port(name, port, steps) as port:
        home = home or cache_dir("models") / "servers" / str(port)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        environment = toolchains.environment(program) | {
            "HOME": str(home),  # It writes a key there.
            "USERPROFILE": str(home),
            "OLLAMA_MODELS": str(home / "store"),
            "OLLAMA_HOST": f"{HOST}:{port}",
            "OLLAMA_ORIGINS": "",
            "OLLAMA_NO_CLOUD": "1",
            # With one slot that stays loaded, each case finds the system prompt already read.
            "OLLAMA_NUM_PARALLEL": "1",
            "OLLAMA_KEEP_ALIVE": "-1",
        }
        server = Server([program, "serve"], environment, port, home)
        with server.closed_on_error():
            server.wait_until(lambda: "Listening on" in server.log, steps, "Ollama could not start.")
    return server, Api(server.origin, steps, home / "store")


def serve(name: str, file: Path, options: Options, port: int | None, steps: Steps) -> tuple[str, Server]:
    description = gguf_file.describe(file, steps)
    template = chat_template.for_ollama(description, name)
    threads = options.threads or default_threads()
    server, api = start(name, port, steps)
    with server.closed_on_error():
        name = _valid_name(name)
        steps.report(f"Loading {name}, with {threads} thread{'' if threads == 1 else 's'}")
        files = {"model.gguf": api.add_file(file, description.sha256)}
        _load(api, name, {"files": files, "template": template, "parameters": _parameters(options, threads)})
    return name, server


def held_model(url: str, model: str | os.PathLike[str]) -> str | None:
    """The model's name, if the Ollama at `url` already has it."""
    held = Api(url, Steps(print, None)).models()
    return model if isinstance(model, str) and (model in held or f"{model}:latest" in held) else None


def borrow(name: str, file: Path | None, options: Options, steps: Steps) -> tuple[str, Borrowed]:
    """Load `file`, or else the model that it holds as `name`, at a running Ollama."""
    assert options.url
    api = Api(options.url, steps)
    recipe: dict[str, Any] = {"parameters": _parameters(options, options.threads)}
    if file:
        description = gguf_file.describe(file, steps)
        recipe["template"] = chat_template.for_ollama(description, name)
        recipe["files"] = {"model.gguf": api.add_file(file, description.sha256)}
    else:
        recipe["from"] = name
    # Named after its content, so that it replaces nothing that the server holds.
    tag = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:8]
    name = f"workbench/{_valid_part(name.rpartition('/')[2])}:{tag}"
    steps.report(f"Loading {name}")
    _load(api, name, recipe)
    return name, Borrowed(options.url, name)


def _parameters(options: Options, threads: int | None) -> dict[str, int]:
    # Ollama penalizes repeated words by default, even at temperature 0, and a judge has to quote names.
    always = {"num_ctx": options.context, "num_predict": options.max_tokens, "repeat_penalty": 1}
    return always | {"num_thread": threads} if threads else always


def _load(api: Api, name: str, recipe: dict[str, Any]) -> None:
    try:
        api.create(name, **recipe)
        api.post("/api/generate", model=name)  # With no prompt it only loads the model.
    except Refused as refusal:
        if re.search("memory|alloc", str(refusal)):
            advice = "Free some memory, pass a smaller context=, or take a smaller model."
        else:
            advice = "If it does not know this kind of model, try server='llama.cpp'."
        raise Error(f"Ollama could not load {name}: {refusal}\n{advice}") from None


def _valid_name(name: str) -> str:
    """Ollama's names are `[owner/]model[:tag]`, and a file may be called anything."""
    owner, slash, rest = name.rpartition("/")
    model, colon, tag = rest.partition(":") if owner else (rest, "", "")
    owner = owner and _valid_part(owner).replace(".", "-")
    return f"{owner}{slash}{_valid_part(model)}{colon}{tag}"


def _valid_part(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII).strip(".-")[:_LONGEST_PART] or "model"
