"""Several processes that accept on the same sockets. They share state as any replicas do."""

import asyncio
import json
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, MutableSequence
from contextlib import asynccontextmanager, suppress
from ctypes import c_bool
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import aiohttp
from starlette.types import ASGIApp

from gateway.metrics import Counters, Metrics
from gateway.model.errors import Error
from gateway.server.listeners import Address, listen
from gateway.server.sessions import SessionRouter
from gateway.server.sharing_connections import Share

log = logging.getLogger(__name__)

_SHARE_SECONDS = 1.0
_RESTART_SECONDS = 1.0


@dataclass
class Worker:
    """What one worker process is told of itself and the others."""

    number: int
    own_socket: socket.socket
    urls: list[str]
    counters: Path
    """A folder with a file for each process that has ever been a worker, so that no count is lost."""
    supervisor: int
    share: Share
    had_callers: c_bool
    """Whether any worker has, so that one which is replaced in the middle of a save lets no stranger in."""
    _pipe: Connection
    _client: aiohttp.ClientSession = field(init=False)

    def report(self, problem: str | None = None) -> None:
        """That it is ready, or why it could not start."""
        with suppress(OSError):
            self._pipe.send(problem)

    def keeping_sessions(self, app: ASGIApp) -> ASGIApp:
        return SessionRouter(app, self.number, self.urls, self._client)

    @asynccontextmanager
    async def cooperating(self, metrics: Metrics) -> AsyncIterator[None]:
        own = self.counters / f"{os.getpid()}.json"

        def publish() -> None:
            # Without the fsync of `write_atomic`: this runs on the loop, and nothing outlives a crash.
            own.with_suffix(".new").write_text(json.dumps(metrics.dump()))
            own.with_suffix(".new").replace(own)

        def peers() -> Iterator[Counters]:
            publish()  # Or the next scrape, at another worker, could show less than this one does.
            return (json.loads(file.read_bytes()) for file in self.counters.glob("*.json") if file != own)

        async def keep_publishing() -> None:
            while True:
                await asyncio.sleep(_SHARE_SECONDS)
                publish()

        metrics.peers = peers
        publishing = asyncio.create_task(keep_publishing())
        try:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(),
                skip_auto_headers=("accept", "content-type"),
            ) as self._client:
                yield
        finally:
            publishing.cancel()


class _Stopped(Exception):
    pass


def _stop(*_: object) -> None:
    raise _Stopped


def supervise(
    count: int, shared: Iterable[socket.socket], work: Callable[[Worker], None], on_ready: Callable[[], None]
) -> None:
    """Run `work` in `count` processes until SIGINT or SIGTERM, and replace any that ends.

    Raises Error if one cannot start.
    """
    context = multiprocessing.get_context("spawn")
    sockets = [listen("workers", Address()) for _ in range(count)]
    urls = [Address.of(each).url for each in sockets]
    counts = cast(MutableSequence[int], context.RawArray("i", count))
    had_callers = context.RawValue(c_bool)
    processes: dict[int, BaseProcess] = {}

    def start(number: int) -> Connection:
        if sys.platform == "win32":
            raise NotImplementedError  # `serve` refuses workers there.
        ours, theirs = context.Pipe(duplex=False)
        share = Share(counts, number)
        worker = Worker(
            number, sockets[number], urls, Path(counters), os.getpid(), share, had_callers, theirs
        )
        with theirs:
            (process := context.Process(target=_work, args=(work, worker))).start()
        processes[number] = process
        return ours

    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    with TemporaryDirectory(prefix="workbench-") as counters, suppress(_Stopped):
        try:
            for pipe in [start(number) for number in range(count)]:
                if problem := _problem(pipe):
                    raise Error(problem)
            on_ready()
            while True:
                ended = wait([process.sentinel for process in processes.values()])
                for number in [number for number, each in processes.items() if each.sentinel in ended]:
                    processes[number].join()
                    log.error("Worker %d ended with status %s.", number, processes[number].exitcode)
                    if problem := _problem(start(number)):
                        log.error("Worker %d could not start again: %s", number, problem)
                        time.sleep(_RESTART_SECONDS)
        finally:
            for each in shared:  # Or the system would go on taking connections that no worker will answer.
                each.close()
            for process in processes.values():
                process.terminate()
            for process in processes.values():
                process.join()


def _work(work: Callable[[Worker], None], worker: Worker) -> None:
    if sys.platform != "win32":
        os.setpgid(0, 0)  # Ctrl-C reaches it once, from the supervisor. Twice would cut its calls short.
    try:
        work(worker)
    except Error as error:
        worker.report(str(error))


def _problem(pipe: Connection) -> str | None:
    with pipe:
        try:
            problem: str | None = pipe.recv()
        except EOFError:
            return "A worker ended before it was ready. The log above has the cause."
    return problem
