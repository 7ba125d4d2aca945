"""An upstream that the gateway starts as a command, and talks to in lines of JSON."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from gateway import programs
from gateway.config.settings import Limits
from gateway.http_client.buffers import RESPONSE_DROPPED, SMALL_BYTES, Hold, NoRoom, request_hold
from gateway.mcp.client.pacing import Pacer
from gateway.mcp.client.transport import Receiver, answered_id
from gateway.mcp.forward import Forward, SessionLost, Unreachable, UpstreamError
from gateway.mcp.protocol import Headers, JsonObject
from gateway.model import jsontext
from gateway.redaction import Redactor

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2.0
_READ_BYTES = 64 * 1024
_ERRORS_REST_SECONDS = 0.005
_CHECKS = 10
"""How often a process is looked at within the time that it may be stalled."""
_ANSWERED_AT_ONCE = ("tools/list", "server/discover")

OnExit = Callable[[str], None]
"""Gets the status and the last output of a process that ended by itself, in place of the log."""


class _Pending(NamedTuple):
    answer: asyncio.Future[JsonObject]
    start: int
    end: int
    """Where it is among the bytes of the process's input."""
    is_work: bool
    """A server that does one thing at a time may be busy with it for long."""
    hold: Hold


class StdioTransport:
    def __init__(
        self, forward: Forward, started: programs.Started, limits: Limits, on_exit: OnExit | None
    ) -> None:
        process = started.process
        assert process.stdout and process.stderr
        self.alive = True
        self.receiver: Receiver = lambda message: None
        self._forward = forward
        self._started = started
        self._on_exit = on_exit
        self._stdin = started.input
        self._max_bytes = limits.response_bytes
        self._pending: dict[int, _Pending] = {}
        self._written = self._responses = 0
        """Bytes, and responses."""
        self._ignored_from: int | None = None
        """Where the first request starts that needs no time, and that no response has followed."""
        self._stderr_tail: deque[bytes] = deque(maxlen=20)
        self._redactor = Redactor(
            [*forward.env.values(), *forward.expanded.values(), *programs.inherited_passwords()]
        )
        self._pacer = Pacer()
        self._errors = asyncio.create_task(self._read_errors(process.stderr))
        self._reader = asyncio.create_task(self._read(process.stdout))
        patience = min(limits.connect_seconds, limits.forward_timeout_ms / 1000)
        self._watchdog = asyncio.create_task(self._watch(patience))

    @classmethod
    async def start(cls, forward: Forward, limits: Limits, on_exit: OnExit | None) -> "StdioTransport":
        program = programs.Program(forward.command, forward.args, forward.env, forward.cwd)
        try:
            started = await programs.start(program)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it holds a null character"
            if forward.cwd and not os.path.isdir(forward.cwd):  # noqa: PTH112
                cause = "its cwd is not a folder"
            elif isinstance(error, FileNotFoundError):
                cause = "the program was not found. Install it, or give its full path as `command`"
            raise Unreachable(f"its command could not be started: {cause}") from error
        return cls(forward, started, limits, on_exit)

    async def request(self, message: JsonObject, headers: Headers, related: Receiver) -> JsonObject:
        start, method = self._written, message["method"]
        self._write(message)
        if method in _ANSWERED_AT_ONCE and self._ignored_from is None:
            self._ignored_from = start
        answer: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
        is_work = method not in _ANSWERED_AT_ONCE and method != "subscriptions/listen"
        self._pending[message["id"]] = _Pending(answer, start, self._written, is_work, request_hold.get())
        try:
            return await answer
        finally:
            del self._pending[message["id"]]

    async def send(self, message: JsonObject, headers: Headers) -> None:
        self._write(message)

    async def listen(self, headers: Headers, opened: Callable[[], None]) -> None:
        opened()
        await asyncio.wait([self._reader])

    async def close(self, headers: Headers) -> None:
        self.alive = False
        self._watchdog.cancel()
        await self._started.end(_GRACE_SECONDS)
        # A process that has detached itself may hold the pipes open.
        await asyncio.wait([self._reader], timeout=_GRACE_SECONDS)
        self._reader.cancel()
        self._errors.cancel()

    def _write(self, message: JsonObject) -> None:
        if not self.alive or self._stdin.is_closing():
            self.alive = False
            raise SessionLost("its process has ended")
        if self._stdin.get_write_buffer_size() > self._max_bytes:
            raise UpstreamError("its process is not reading its input")
        self._stdin.write(line := jsontext.encode(message) + b"\n")
        self._written += len(line)

    async def _watch(self, seconds: float) -> None:
        """End a process that has been stalled for so long. Its session starts another."""
        last, checks = None, 0
        while checks < _CHECKS and not self._started.process.returncode:
            await asyncio.sleep(seconds / _CHECKS)
            place = self._stalled_at()
            checks = checks + 1 if place and place == last else 0
            last = place
        if checks == _CHECKS:
            log.warning(
                "Forward %s has taken no input for %g s, and is restarted.", self._forward.name, seconds
            )
            self._fail_pending("its process stopped responding", self._started.take_back_input())
        # If it has crashed, its children may still hold its output open.
        await self._started.end(_GRACE_SECONDS, is_stalled=checks == _CHECKS)

    def _stalled_at(self) -> tuple[int, int] | None:
        """How far it has come, if it leaves input waiting and no earlier request explains that."""
        if not self._responses:  # It may be installing itself. The handshake has a limit of its own.
            return None
        if self._stdin.is_closing():
            return self._responses, 0
        place = self._written - self._started.unread_bytes()
        if self._ignored_from is not None:
            place = min(place, self._ignored_from)
        is_busy = any(each.is_work and each.end <= place for each in self._pending.values())
        return None if is_busy or place == self._written else (self._responses, place)

    def _fail_pending(self, cause: str, unread: int = 0) -> None:
        """A request that it never read has not run, and so may go to the next process."""
        self.alive = False
        for each in self._pending.values():
            if not each.answer.done():
                failure = SessionLost if each.start >= self._written - unread else UpstreamError
                each.answer.set_exception(failure(cause))

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        cause = "its process ended before it answered"
        if not self._on_exit:
            cause += "; the gateway's log has its last output"
        unfinished: list[bytes] = []
        hold = Hold()  # Never refused: the lines after it may answer small calls.
        try:
            while chunk := await stdout.read(_READ_BYTES) or (b"\n" if unfinished else b""):
                *lines, rest = chunk.split(b"\n")
                if hold.size + len(lines[0] if lines else rest) > self._max_bytes:
                    cause = f"its response is larger than {self._max_bytes} bytes"
                    log.warning("Forward %s is ended, because %s.", self._forward.name, cause)
                    break
                if lines and unfinished:
                    lines[0] = b"".join([*unfinished, lines[0]])
                    unfinished.clear()
                    hold.resize(0)
                if rest:
                    unfinished.append(rest)
                    hold.add(len(rest))
                await self._take(lines)
        finally:
            hold.close()
            unfinished.clear()
            unexpected = self.alive
            self._fail_pending(cause)
        self._watchdog.cancel()
        if unexpected:
            await self._started.end(_GRACE_SECONDS)
            await asyncio.wait([self._errors], timeout=_GRACE_SECONDS)
            status, output = self._started.process.returncode, "\n".join(map(self._shown, self._stderr_tail))
            if self._on_exit:
                self._on_exit(f"It ended with status {status}." + (output and f" Its last output:\n{output}"))
            else:
                log.warning("Forward %s ended with status %s.\n%s", self._forward.name, status, output)

    async def _take(self, lines: list[bytes]) -> None:
        """It empties the list, so that a large line is not kept until the next comes."""
        lines.reverse()
        while lines:
            began = time.thread_time()
            if not self._dispatch(lines.pop()):
                await self._pacer.rest_after(began)

    def _dispatch(self, line: bytes) -> bool:
        """Whether it answered a request. Servers also print banners here, which are skipped."""
        if b"{" not in line:
            return False
        try:
            message = jsontext.loads(line)
        except ValueError:  # A response that holds NaN, say, fails its call.
            return self._settle(answered_id(line), UpstreamError("its response is not valid JSON"))
        if not isinstance(message, dict):
            return False
        if "method" in message:  # It may come from a thread of a server that is otherwise stuck.
            self.receiver(message)
            return False
        self._responses, self._ignored_from = self._responses + 1, None
        return self._settle(message.get("id"), message, len(line))

    def _settle(self, id: object, answer: JsonObject | UpstreamError, size: int = 0) -> bool:
        pending = self._pending.get(id) if type(id) is int else None
        if pending is None or pending.answer.done():
            return False
        if size > SMALL_BYTES:
            try:
                pending.hold.add(size, RESPONSE_DROPPED)
            except NoRoom as error:
                answer = error.with_traceback(None)
        if isinstance(answer, UpstreamError):
            pending.answer.set_exception(answer)
        else:
            pending.answer.set_result(answer)
        return True

    async def _read_errors(self, stderr: asyncio.StreamReader) -> None:
        """Only a line that is shown is redacted, since that is most of the work."""
        rest = b""
        while chunk := await stderr.read(_READ_BYTES) or (b"\n" if rest else b""):
            lines = chunk.split(b"\n")
            lines[0] = (rest + lines[0])[:_READ_BYTES]
            rest = lines.pop()
            self._stderr_tail.extend(filter(bytes.strip, lines))
            for line in filter(bytes.strip, lines) if log.isEnabledFor(logging.DEBUG) else ():
                began = time.thread_time()
                log.debug("Forward %s: %s", self._forward.name, self._shown(line))
                await self._pacer.rest_after(began)
            await asyncio.sleep(_ERRORS_REST_SECONDS)

    def _shown(self, line: bytes) -> str:
        return self._redactor.text(line.decode(errors="replace").rstrip())[:2000]
