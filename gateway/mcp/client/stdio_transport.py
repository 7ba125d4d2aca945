"""An upstream that the gateway starts as a command, and talks to in lines of JSON."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from gateway import programs
from gateway.mcp.client.transport import Receiver
from gateway.mcp.forward import Forward, SessionLost, Unreachable, UpstreamError
from gateway.mcp.protocol import Headers, JsonObject, is_id
from gateway.model import jsontext
from gateway.redaction import Redactor

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2.0


class StdioTransport:
    def __init__(self, forward: Forward, process: asyncio.subprocess.Process, max_bytes: int) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.alive = True
        self.receiver: Receiver = lambda message: None
        self._forward = forward
        self._process = process
        self._stdin = process.stdin
        self._max_bytes = max_bytes
        self._pending: dict[int, asyncio.Future[JsonObject]] = {}
        self._stderr_tail: deque[str] = deque(maxlen=20)
        self._errors = asyncio.create_task(self._read_errors(process.stderr))
        self._reader = asyncio.create_task(self._read(process.stdout))

    @classmethod
    async def start(cls, forward: Forward, max_bytes: int) -> "StdioTransport":
        program = programs.Program(forward.command, forward.args, forward.env, forward.cwd, max_bytes)
        try:
            process = await programs.start(program)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it holds a null character"
            raise Unreachable(f"its command could not be started: {cause}") from error
        return cls(forward, process, max_bytes)

    async def request(self, message: JsonObject, headers: Headers, related: Receiver) -> JsonObject:
        self._write(message)
        answer: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
        self._pending[message["id"]] = answer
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
        await self._stop()
        # A grandchild may hold the pipes open.
        await asyncio.wait([self._reader], timeout=_GRACE_SECONDS)
        self._reader.cancel()
        self._errors.cancel()

    def _write(self, message: JsonObject) -> None:
        if not self.alive or self._stdin.is_closing():
            self.alive = False
            raise SessionLost("its process has ended")
        if self._stdin.transport.get_write_buffer_size() > self._max_bytes:
            raise UpstreamError("its process is not reading its input")
        self._stdin.write(jsontext.encode(message) + b"\n")

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        cause = "its process ended before it answered; the gateway's log has its last output"
        try:
            while line := await stdout.readline():
                self._dispatch(line)
        except ValueError:
            cause = f"its response is larger than {self._max_bytes} bytes"
        finally:
            unexpected, self.alive = self.alive, False
            for answer in self._pending.values():
                if not answer.done():
                    answer.set_exception(UpstreamError(cause))
        if unexpected:
            await self._stop()
            await asyncio.wait([self._errors], timeout=_GRACE_SECONDS)
            status, output = self._process.returncode, "\n".join(self._stderr_tail)
            log.warning("Forward %s ended with status %s.\n%s", self._forward.name, status, output)

    def _dispatch(self, line: bytes) -> None:
        try:
            message = jsontext.loads(line)
        except ValueError:
            return self._handle_invalid_line(line)
        if not isinstance(message, dict):
            return None
        if "method" in message:
            self.receiver(message)
        elif answer := self._future_for(message):
            answer.set_result(message)
        return None

    def _handle_invalid_line(self, line: bytes) -> None:
        """Servers print banners here, which are skipped. A response that holds NaN, say, fails its call."""
        with suppress(ValueError, RecursionError):
            message = json.loads(line.decode(errors="replace"))
            if (
                isinstance(message, dict)
                and "method" not in message
                and (answer := self._future_for(message))
            ):
                answer.set_exception(UpstreamError("its response is not valid JSON"))

    def _future_for(self, response: JsonObject) -> asyncio.Future[JsonObject] | None:
        answer = self._pending.get(response["id"]) if is_id(response.get("id")) else None
        return None if answer is None or answer.done() else answer

    async def _read_errors(self, stderr: asyncio.StreamReader) -> None:
        redactor = Redactor(self._forward.env.values())
        while not stderr.at_eof():
            with suppress(ValueError):
                if line := (await stderr.readline()).decode(errors="replace").rstrip():
                    self._stderr_tail.append(redactor.text(line)[:2000])
                    log.debug("Forward %s: %s", self._forward.name, self._stderr_tail[-1])

    async def _stop(self) -> None:
        for step in (self._stdin.close, self._process.terminate, self._process.kill):
            with suppress(ProcessLookupError, TimeoutError):
                step()
                async with asyncio.timeout(_GRACE_SECONDS):
                    await self._process.wait()
            if self._process.returncode is not None:
                return
