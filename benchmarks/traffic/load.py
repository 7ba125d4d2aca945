"""A closed-loop load: each connection sends its next request when the last is answered."""

import asyncio
import itertools
import json
from dataclasses import dataclass
from time import perf_counter

from benchmarks.harness import Samples
from gateway.http_client import HttpClient
from gateway.mcp.protocol import LATEST_LEGACY, META_CAPABILITIES, META_VERSION, MODERN, Headers

HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}

_serial = itertools.count(10**9)


@dataclass(frozen=True)
class Outcome:
    latencies: Samples
    seconds: float
    failures: list[bytes]

    @property
    def rate(self) -> float:
        return len(self.latencies.values) / self.seconds

    def checked(self) -> "Outcome":
        if self.failures:
            raise RuntimeError(f"{len(self.failures)} requests failed; the first: {self.failures[0]!r}")
        return self


@dataclass(frozen=True)
class Load:
    """No two requests are alike, and an answer counts only if it holds what its request should bring."""

    url: str
    tool: str | None = "echo"
    """None asks for the list."""
    size: int = 40
    modern: bool = True
    credential: str | None = None
    conversation: str | None = None
    arguments: dict[str, str] | None = None
    """In place of a text of that size. The answer's text must start with what SERIAL stands for in them."""

    async def run(self, connections: int, *, seconds: float = float("inf"), each: int = 10**9) -> Outcome:
        login = {"authorization": f"Bearer {self.credential}"} if self.credential else {}
        named = {"x-conversation-id": self.conversation} if self.conversation else {}
        client = HttpClient(self.url, login | named, 30, 2**28)
        latencies: list[float] = []
        failures: list[bytes] = []
        pieces = self._body().split(b"SERIAL")
        expected = b'"text":"%b' if self.tool else b'"id":"%b"'

        async def connection(headers: Headers) -> None:
            for _ in range(each):
                serial = b"%d" % next(_serial)
                sent = perf_counter()
                answer = await (await client.send("POST", headers, serial.join(pieces))).read()
                latencies.append((now := perf_counter()) - sent)
                head = answer[:2000].replace(b'": ', b'":')
                if b'"result"' not in head or expected % serial not in head or len(answer) < self.size:
                    failures.append(answer[:300])
                if now - started > seconds:
                    break

        try:
            sessions = [await self._headers(client) for _ in range(connections)]
            started = perf_counter()
            await asyncio.gather(*map(connection, sessions))
            return Outcome(Samples(tuple(latencies)), perf_counter() - started, failures)
        finally:
            client.close()

    @property
    def _method(self) -> str:
        return "tools/call" if self.tool else "tools/list"

    def _body(self) -> bytes:
        params: dict[str, object] = {}
        if self.tool:
            params = {
                "name": self.tool,
                "arguments": self.arguments
                or {"text": "SERIAL" + ("the lazy dog " * self.size)[: self.size]},
            }
        if self.modern:
            params["_meta"] = {META_VERSION: MODERN, META_CAPABILITIES: {}}
        return json.dumps(
            {"jsonrpc": "2.0", "id": "SERIAL", "method": self._method, "params": params}
        ).encode()

    async def _headers(self, client: HttpClient) -> Headers:
        if self.modern:
            name = {"mcp-name": self.tool} if self.tool else {}
            return HEADERS | {"mcp-protocol-version": MODERN, "mcp-method": self._method} | name
        hello = {
            "protocolVersion": LATEST_LEGACY,
            "capabilities": {},
            "clientInfo": {"name": "load", "version": "1"},
        }
        message = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
        response = await client.send("POST", HEADERS, json.dumps(message).encode())
        await response.read()
        headers = HEADERS | {"mcp-protocol-version": LATEST_LEGACY}
        if session := response.headers.get(b"mcp-session-id"):
            headers["mcp-session-id"] = session.decode()
        await (
            await client.send("POST", headers, b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
        ).read()
        return headers
