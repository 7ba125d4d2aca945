"""The live connections to the forwards."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from gateway.config import Settings
from gateway.mcp.forward import Discovery, Forward
from gateway.mcp.limits import Limits
from gateway.mcp.peer import Peer
from gateway.model.catalog import Kind


class Upstreams:
    def __init__(self, settings: Settings, on_list_changed: Callable[[str], None]) -> None:
        """`on_list_changed` gets the name of a forward that should be discovered again."""
        self.limits = Limits.of(settings)
        self._on_list_changed = on_list_changed
        self._peers: dict[str, Peer] = {}
        self._discovered: dict[str, Discovery] = {}
        self._watchers: list[Callable[[str, Kind], None]] = []
        self._closing: set[asyncio.Task[None]] = set()

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._peers.values())

    async def discover(self, forward: Forward) -> Discovery:
        """Connect if need be, and list everything. Raises UpstreamError."""
        peer = self.peer(forward)
        announced, peer.announced = peer.announced, set()
        found = await peer.discover()
        if self._discovered.get(forward.name) == found:
            # The catalog will not change, so nobody else will pass the server's word on.
            for kind in announced:
                for watcher in self._watchers:
                    watcher(forward.namespace, kind)
        self._discovered[forward.name] = found
        return found

    def peer(self, forward: Forward) -> Peer:
        peer = self._peers.get(forward.name)
        if peer and peer.forward is forward:
            return peer
        if peer and replace(peer.forward, namespace=forward.namespace, labels=forward.labels) == forward:
            peer.forward = forward
            return peer
        self._retire(forward.name)
        peer = self._peers[forward.name] = Peer(forward, self.limits, self._on_list_changed)
        return peer

    def watch(self, callback: Callable[[str, Kind], None]) -> None:
        """Call back when a server announces a change that leaves its lists as they were."""
        self._watchers.append(callback)

    async def drop(self, name: str) -> None:
        """End the forward's sessions and processes."""
        if closing := self._retire(name):
            await asyncio.shield(closing)

    async def close(self) -> None:
        """End every session and process."""
        for name in list(self._peers):
            self._retire(name)
        await asyncio.gather(*self._closing)

    def _retire(self, name: str) -> asyncio.Task[None] | None:
        self._discovered.pop(name, None)
        if not (peer := self._peers.pop(name, None)):
            return None
        task = asyncio.create_task(peer.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task
