"""The live connections to the forwards."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway.config import Settings
from gateway.mcp.client.stdio_transport import OnExit
from gateway.mcp.client.upstream import Upstream
from gateway.mcp.forward import Discovery, Forward, Unreachable
from gateway.mcp.headers import passed_on
from gateway.model.catalog import Kind


class Upstreams:
    def __init__(
        self, settings: Settings, on_list_changed: Callable[[str], None], on_exit: OnExit | None = None
    ) -> None:
        """`on_list_changed` gets the name of a forward that should be discovered again."""
        self.limits = settings.limits
        self._allowed_headers = settings.forward_headers
        self._on_list_changed = on_list_changed
        self._on_exit = on_exit
        self._by_name: dict[str, Upstream] = {}
        self._discovered: dict[str, Discovery] = {}
        self._watchers: list[Callable[[str, Kind], None]] = []
        self._closing: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Upstream]:
        return iter(self._by_name.values())

    async def discover(self, forward: Forward) -> Discovery:
        """Connect if need be, and list everything. Raises UpstreamError."""
        upstream = self.upstream(forward)
        announced, upstream.announced = upstream.announced, set()
        found = await upstream.discover()
        if self._discovered.get(forward.name) == found:
            # The catalog will not change, so nobody else will pass the announcement on.
            for kind in announced:
                for watcher in self._watchers:
                    watcher(forward.namespace, kind)
        self._discovered[forward.name] = found
        return found

    def upstream(self, forward: Forward) -> Upstream:
        """Raises Unreachable for one that cannot be used."""
        if forward.problem:
            self._retire(forward.name)
            raise Unreachable(forward.problem)
        upstream = self._by_name.get(forward.name)
        if upstream and upstream.forward is forward:
            return upstream
        client_headers = passed_on(self._allowed_headers, forward.labels)
        if (
            upstream
            and (forward.command or upstream.client_headers == client_headers)
            and replace(upstream.forward, namespace=forward.namespace, labels=forward.labels) == forward
        ):
            upstream.forward = forward
            return upstream
        self._retire(forward.name)
        upstream = self._by_name[forward.name] = Upstream(
            forward, client_headers, self.limits, self._on_list_changed, self._on_exit
        )
        return upstream

    def watch(self, callback: Callable[[str, Kind], None]) -> None:
        """Call back when a server announces a change that leaves its lists as they were."""
        self._watchers.append(callback)

    async def drop(self, name: str) -> None:
        """End the forward's sessions and processes."""
        if closing := self._retire(name):
            await asyncio.shield(closing)

    async def close(self) -> None:
        """End every session and process."""
        for name in list(self._by_name):
            self._retire(name)
        await asyncio.gather(*self._closing)

    def _retire(self, name: str) -> asyncio.Task[None] | None:
        self._discovered.pop(name, None)
        if not (upstream := self._by_name.pop(name, None)):
            return None
        task = asyncio.create_task(upstream.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task
