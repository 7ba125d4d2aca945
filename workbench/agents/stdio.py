"""The bridge as a process: its headers, its standard input and output, and its end."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from gateway import environment
from gateway.http_client import Headers, trusting
from gateway.mcp.forward import Unreachable
from gateway.mcp.protocol import JsonObject
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.network import proxy_for
from workbench.agents.bridge import MOST_BYTES, Bridge, GatewayClient

CONNECT_SECONDS = 10


def read_headers(given: Iterable[str]) -> Headers:
    """Each is NAME=TEXT, NAME=env:VARIABLE or NAME=file:PATH."""
    headers = {}
    for each in given:
        name, equals, value = each.partition("=")
        if not equals or ":" in name:
            raise Error("Write a header as NAME=TEXT, NAME=env:VARIABLE or NAME=file:PATH.")
        place = "the flag"
        if (variable := environment.referenced_name(value)) is not None:
            place, value = f"the variable {variable}", environment.referenced_value(variable) or ""
        elif value.startswith("file:"):
            path = Path(value.removeprefix("file:")).expanduser()
            try:
                place, value = str(path), path.read_text("utf-8-sig", errors="replace")
            except OSError as error:
                raise Error(
                    f"Cannot read {path} for the header {name}: {error.strerror}. Put its value there."
                ) from None
        if not value.strip():
            raise Error(f"There is nothing in {place} for the header {name}. Put its value there.")
        headers[name] = value.strip()
    return headers


async def run(url: str, headers: Headers, ca_file: str | None, wait_seconds: float) -> None:
    """Until the client closes standard input, stops reading, or sends SIGTERM."""
    try:
        trust = trusting(ca_file) if ca_file else None
        client = GatewayClient(url, headers, CONNECT_SECONDS, MOST_BYTES, trust=trust, proxy=proxy_for(url))
    except Unreachable as error:
        raise Error(f"The gateway at {url} cannot be asked: {error}.") from None
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()

    def write(message: JsonObject) -> None:
        rest = memoryview(jsontext.encode(message) + b"\n")
        try:
            while rest:
                rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except OSError:
            stopped.set()

    bridge = Bridge(client, url, write, wait_seconds)

    async def finish() -> None:
        await bridge.finish()
        stopped.set()

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            _each_line(lambda line: loop.call_soon_threadsafe(bridge.take, line))
            asyncio.run_coroutine_threadsafe(finish(), loop)

    if sys.platform != "win32":
        loop.add_signal_handler(signal.SIGTERM, stopped.set)
        for stream in (sys.stdin, sys.stdout):  # A parent may leave them so that a wait looks like the end.
            os.set_blocking(stream.fileno(), True)
    # A thread, because an event loop cannot wait for a file, or for a pipe on Windows.
    threading.Thread(target=read, daemon=True).start()
    try:
        await stopped.wait()
    finally:
        await bridge.close()


def _each_line(take: Callable[[bytes], object]) -> None:
    # Not through sys.stdin, whose lock this thread would hold while Python exits.
    with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as lines:
        while line := lines.readline(MOST_BYTES + 1):
            if line.strip():
                take(line)
            while line and not line.endswith(b"\n"):  # The rest of one that is too long.
                line = lines.readline(2**20)
