"""Real OPA for the Rego that a gate holds, started when it is first asked."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from msgspec import structs
from pydantic import SecretStr

from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import HttpCall, HttpReply, Outbound
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.reasons import Failure, Reason
from gateway.rego import FOLDER, Rego

if TYPE_CHECKING:
    from workbench.replies.opa_process import OpaProcess

KEPT = 2
"""Processes, by last use. A diff, and a reload that is rejected, each need two."""


class _Server:
    """One Rego's OPA, across its restarts."""

    def __init__(self, rego: Rego) -> None:
        self.users = 0
        self._rego = rego
        self._http = HttpOutbound()
        self._starting: asyncio.Task[OpaProcess] | None = None

    async def process(self) -> "OpaProcess":
        task = self._starting
        if task and task.done() and not task.exception() and task.result().alive:
            return task.result()
        if not task or task.done():
            task = self._starting = asyncio.create_task(asyncio.to_thread(self._replace, task))
        return await asyncio.shield(task)

    def _replace(self, earlier: "asyncio.Task[OpaProcess] | None") -> "OpaProcess":
        from workbench.replies.opa_process import OpaProcess

        if earlier and not earlier.exception():
            earlier.result().stop()
        return OpaProcess(self._rego)

    async def post(self, call: HttpCall) -> HttpReply:
        process = await self.process()
        try:
            return await self._ask(process, call)
        except Failure as failure:
            died = failure.reason is Reason.REMOTE_UNAVAILABLE and await asyncio.to_thread(
                process.ends_within, 1
            )
            if not died:
                raise
        return await self._ask(
            await self.process(), call
        )  # A decision changes nothing, so it can be repeated.

    async def _ask(self, process: "OpaProcess", call: HttpCall) -> HttpReply:
        connection = call.connection.model_copy(
            update={"url": process.url, "token": SecretStr(process.token)}
        )
        reply = await self._http.post(structs.replace(call, connection=connection, rego=None))
        if reply.status == 500 and (mistake := _mistake(reply.body)):
            raise Failure(Reason.POLICY_ERROR, mistake)
        return reply

    async def close(self) -> None:
        await self._http.close()
        if self._starting:
            with suppress(Error):
                await asyncio.to_thread((await self._starting).stop)


class LocalOpa:
    """Answers the calls that carry their Rego, and passes every other on. Use it on one event loop."""

    def __init__(self, others: Outbound) -> None:
        self._others = others
        self._servers: dict[str, _Server] = {}
        """The least recently used comes first."""

    async def prepare(self, rego: Rego) -> None:
        """Raises InvalidInput if it does not compile."""
        async with self._using(rego) as server:
            await server.process()

    async def post(self, call: HttpCall) -> HttpReply:
        if not call.rego:
            return await self._others.post(call)
        try:
            async with self._using(call.rego) as server:
                return await server.post(call)
        except Error as error:
            raise Failure(Reason.REMOTE_UNAVAILABLE, str(error)) from None

    @asynccontextmanager
    async def _using(self, rego: Rego) -> AsyncIterator[_Server]:
        servers = self._servers
        server = servers[rego.sha256] = servers.pop(rego.sha256) if rego.sha256 in servers else _Server(rego)
        server.users += 1
        try:
            for spare in [servers.pop(key) for key in list(servers)[:-KEPT] if not servers[key].users]:
                await asyncio.shield(spare.close())
            yield server
        finally:
            server.users -= 1

    async def close(self) -> None:
        while self._servers:
            await self._servers.popitem()[1].close()


def _mistake(body: bytes) -> str | None:
    """Where the Rego failed as it ran. OPA's message is left out, since it may quote the input."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        error = jsontext.loads(body)["errors"][0]
        file = error["location"]["file"].replace("\\", "/").partition(f"/{FOLDER}/")[2]
        return f"{FOLDER}/{file}:{error['location']['row']}: {error['code']}"
    return None
