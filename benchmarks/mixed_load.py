"""Whether anything leaks under a long, mixed load: `python -m benchmarks.mixed_load [--minutes N]`.

200 agents talk to a model through the inference proxy and make the calls that it asks for, in both eras.
A model judges each call, rules and an action judge each result, the gate is reloaded, a stdio server is
replaced, and clients vanish at every stage. The exit status is 1 if anything is off.

Conversations, lost ones (`--lost N`) and idle sessions get small limits, so that what is kept on purpose
stops growing early.
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import sys
import time
from collections import Counter
from typing import Any, NamedTuple

import aiohttp
import psutil
import uvloop

from benchmarks.harness import machine, table
from benchmarks.traffic.site import (
    HEADERS,
    TOKEN,
    Site,
    office,
    post,
    site,
    tool_call,
    write_gate,
    write_settings,
)
from tests.support import flooding_server
from tests.support.services import evaluator

AGENTS = 200
TURN_SECONDS = 4
TURNS = 8
RELOAD_SECONDS = 10
WARM_UP_SECONDS = 25
REST_SECONDS = 12
"""Longer than an idle session or a pooled connection is kept."""
MOST_GROWTH = 0.05
SECRET = "ACCOUNT-12345678"
WORDS = ["".join(letters) for letters in itertools.product("bdfgklmn", "aeiou", "prstv", "aeiou")]
MB = 1_000_000


def _settings(revision: int, lost: int) -> dict[str, Any]:
    return {
        "limits": {"conversation_bytes": 4 * MB, "lost_conversations": lost, "session_idle_seconds": 5},
        "servers": {"local": {"command": "{python}", "args": [flooding_server.__file__, str(revision // 3)]}},
    }


def _gate(revision: int) -> dict[str, Any]:
    results = {"stage": "result", "tools": ["echo"]}
    forbidden = {"pointer": "/arguments/text", "operator": "matches", "value": "^forbidden"}
    rules = [
        {
            "id": "accounts",
            "effect": "redact",
            "selectors": results,
            "redact": {"patterns": [r"ACCOUNT-\d+"]},
        },
        {"id": "has-read", "effect": "mark", "mark": "read", "selectors": results},
        {
            "id": "forbidden",
            "effect": "deny",
            "selectors": {"tools": ["echo"]},
            "predicates": [forbidden],
            "message": f"Refused by revision {revision}.",
        },
    ]
    of_results = evaluator("pass.wasm", "results")
    of_results["trigger"]["stage"] = "result"
    return {"action_policy": {"rules": rules}, "evaluators": [of_results]}


class Traffic:
    def __init__(self, site: Site, lost: int) -> None:
        self.site, self._lost = site, lost
        self.done = Counter[str]()
        self.failures: list[str] = []
        self._ids = itertools.count(1)
        self._random = random.Random(1)

    async def run(self, seconds: float) -> None:
        self._until = time.monotonic() + seconds
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as self._http:
            await asyncio.gather(self._reload(), self._vanish(), *map(self._agent, range(AGENTS)))

    async def _goes_on_after(self, seconds: float) -> bool:
        await asyncio.sleep(min(seconds, max(0, self._until - time.monotonic())))
        return time.monotonic() < self._until

    def _expect(self, what: str, holds: bool, answer: object) -> None:
        self.done[what] += 1
        if not holds:
            self.failures.append(f"{what}: {str(answer)[:300]}")

    async def _post(self, url: str, headers: dict[str, str], body: bytes) -> str:
        async with self._http.post(url, headers=headers, data=body) as response:
            return await response.text()

    async def _session(self) -> dict[str, str]:
        hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}}
        async with self._http.post(f"{self.site.mcp}/mcp", json=hello) as response:
            return {"mcp-session-id": response.headers["mcp-session-id"]}

    async def _agent(self, number: int) -> None:
        """A third keep a session, half stream, and half name their conversations. None ends its session."""
        while time.monotonic() < self._until:
            named = {"x-conversation-id": f"talk-{next(self._ids)}"} if number % 4 < 2 else {}
            session = await self._session() if number % 3 == 0 else {}
            chat: list[dict[str, Any]] = [{"role": "system", "content": "You look after the accounts."}]
            for _ in range(TURNS):
                if not await self._goes_on_after(self._random.uniform(0, 2 * TURN_SECONDS)):
                    return
                await self._turn(chat, named, session, streams=number % 2 == 0)

    async def _turn(
        self, chat: list[dict[str, Any]], named: dict[str, str], session: dict[str, str], *, streams: bool
    ) -> None:
        id, is_forbidden = next(self._ids), self._random.random() < 0.05
        said = self._random.choices(WORDS, k=50)
        text = f"{'forbidden' if is_forbidden else 'Look up'} {id} {SECRET} {' '.join(said)}"
        chat.append({"role": "user", "content": text})
        body = json.dumps({"model": "instant", "messages": chat, "stream": streams}).encode()
        reply = await self._post(f"{self.site.inference}/v1/chat/completions", HEADERS | named, body)
        self._expect("chats", text in reply, reply)
        headers, body = tool_call("echo", {"text": text}, modern=not session, id=id)
        answer = await self._post(f"{self.site.mcp}/mcp", headers | named | session, body)
        if is_forbidden:
            self._expect("refused calls", "Refused by revision" in answer, answer)
        else:
            self._expect("redacted results", f"{id} [REDACTED]" in answer, answer)
        function = {"name": "echo", "arguments": json.dumps({"text": text})}
        call = {"id": f"call-{len(chat)}", "type": "function", "function": function}
        chat.append({"role": "assistant", "content": None, "tool_calls": [call]})
        chat.append({"role": "tool", "tool_call_id": call["id"], "content": answer})

    async def _reload(self) -> None:
        while await self._goes_on_after(RELOAD_SECONDS):
            revision = self.done["reloads"] + 1
            write_settings(self.site.folder, _settings(revision, self._lost))
            write_gate(self.site.folder, self.site.office, **_gate(revision))
            login = {"authorization": f"Bearer {TOKEN}"}
            answer = await self._post(f"{self.site.management}/api/v1/management/reload", login, b"")
            self._expect("reloads", '"problems":[]' in answer and '"changed":[]' not in answer, answer)

    async def _waits_begun(self) -> int:
        return int(
            json.loads(await (await self._http.get(f"{self.site.office}/counts")).read()).get("wait", 0)
        )

    async def _vanish(self) -> None:
        """In an upload, a chat, a call, a result and a session's stream."""
        site = self.site
        for stage in itertools.cycle(("upload", "chat", "call", "result", "stream")):
            if not await self._goes_on_after(0.2):
                return
            url = site.inference if stage == "chat" else site.mcp
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            named, id = {"x-conversation-id": "vanishing"}, next(self._ids)
            if stage in ("upload", "chat"):
                writer.write(post("/mcp" if stage == "upload" else "/v1/messages", HEADERS, b" " * MB)[:-1])
                await writer.drain()
            elif stage == "call":
                before, (headers, body) = await self._waits_begun(), tool_call("wait", {"seconds": 3}, id=id)
                writer.write(post("/mcp", headers | named, body))
                answer = asyncio.create_task(reader.read(MB))
                while await self._waits_begun() == before and not answer.done():
                    await asyncio.sleep(0.02)
                if answer.done() and await self._waits_begun() == before:
                    self.failures.append(f"a call did not reach its server: {answer.result()[-400:]!r}")
                answer.cancel()
            elif stage == "result":
                headers, body = tool_call("large", {"size": 200_000}, id=id)
                writer.write(post("/mcp", headers | named, body))
                await reader.read(1)
            else:
                [session] = (await self._session()).values()
                head = f"GET /mcp HTTP/1.1\r\nhost: localhost\r\nmcp-session-id: {session}\r\n"
                writer.write(f"{head}accept: text/event-stream\r\n\r\n".encode())
                await reader.read(1)
            writer.transport.abort()
            self.done["vanished clients"] += 1


class Held(NamedTuple):
    descriptors: int
    children: int

    @classmethod
    async def at_rest(cls, process: psutil.Process) -> "Held":
        """The least of a few looks, since a routine listing opens a connection for some seconds."""
        await asyncio.sleep(REST_SECONDS)
        looks = []
        for _ in range(10):
            descriptors = process.num_handles() if sys.platform == "win32" else process.num_fds()
            looks.append(cls(descriptors, len(process.children(recursive=True))))
            await asyncio.sleep(1)
        return min(looks)


async def _audited(site: Site) -> tuple[Counter[str], int, Counter[str]]:
    """The calls of each tool that were let through, the refused ones, and the server's own count."""
    allowed, refused, login = Counter[str](), 0, {"authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession() as http:
        for offset in itertools.count(0, 1000):
            query = {"operation": "tools/call", "limit": 1000, "offset": offset}
            page = await http.get(f"{site.management}/api/v1/audit/events", params=query, headers=login)
            if not (events := (await page.json())["data"]["events"]):
                break
            for event in events:
                if event["attributes"].get("stage") == "result":
                    continue
                if event["decision"] != "allow":
                    refused += 1
                elif event.get("evaluator") == "gate":
                    allowed[event["target"]] += 1
        return allowed, refused, Counter(await (await http.get(f"{site.office}/counts")).json())


async def _trial(site: Site, minutes: float, lost: int) -> bool:
    traffic, process = Traffic(site, lost), site.process
    await traffic.run(WARM_UP_SECONDS)  # What is opened on first use is no leak.
    before = await Held.at_rest(process)
    running, resident = asyncio.create_task(traffic.run(60 * minutes)), []
    cpu = sum(process.cpu_times()[:2])
    while not (await asyncio.wait([running], timeout=1))[0]:
        resident.append(process.memory_info().rss / MB)
    await running
    share = (sum(process.cpu_times()[:2]) - cpu) / (60 * minutes)
    after = await Held.at_rest(process)
    allowed, refused, received = await _audited(site)

    size = len(resident) / 10
    tenths = [statistics.median(resident[int(n * size) : int((n + 1) * size)]) for n in range(10)]
    table(
        "The gateway's resident memory, as the median of each tenth",
        ["until minute", *(f"{minutes * n / 10:g}" for n in range(1, 11))],
        [["MB", *(f"{each:.1f}" for each in tenths)]],
    )
    print(f"\n{', '.join(f'{count:,} {what}' for what, count in sorted(traffic.done.items()))}.")
    print(f"The gateway used {share:.0%} of a core.", *traffic.failures[:5], sep="\n")
    checks = [
        ("MB at half time, and at the end", f"{tenths[4]:.1f}", f"{tenths[9]:.1f}"),
        *(
            (f"{name} before, and after", *pair)
            for name, *pair in zip(Held._fields, before, after, strict=True)
        ),
        *(
            (f"calls of {tool} audited, and received", allowed[tool], received[tool])
            for tool in allowed | received
        ),
        ("refusals audited, and seen by agents", refused, traffic.done["refused calls"]),
        ("wrong answers allowed, and seen", 0, len(traffic.failures)),
    ]
    passed = [
        tenths[9] <= tenths[4] * (1 + MOST_GROWTH),
        *(first == second for _, first, second in checks[1:]),
    ]
    rows = [[*check, "ok" if is_ok else "OFF"] for check, is_ok in zip(checks, passed, strict=True)]
    table("Checks", ["", "first", "second", ""], rows)
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--lost", type=int, default=500, help="limits.lost_conversations")
    options = parser.parse_args()
    if options.minutes < 0.5:
        parser.error("--minutes must be at least 0.5")
    with office() as server, site(server.url, _settings(0, options.lost), **_gate(0)) as ours:
        passed = uvloop.run(_trial(ours, options.minutes, options.lost))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    print(machine())
    main()
