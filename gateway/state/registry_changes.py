"""Making the changes that wait together in one write, since each write stores the whole registry."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.state.errors import Unavailable
from gateway.state.mirror import StoredValue
from gateway.state.registry import Registry


@dataclass(eq=False)
class _Waiting:
    change: Callable[[Registry], Registry]
    is_done: bool = False
    error: Exception | None = None


class RegistryChanges:
    def __init__(self, registry: StoredValue[Registry], before_write: Callable[[], Awaitable[None]]) -> None:
        self._registry, self._before_write = registry, before_write
        self._waiting: list[_Waiting] = []
        self._turn = asyncio.Lock()

    async def make(self, change: Callable[[Registry], Registry]) -> None:
        """Changes are made in the order of these calls. One that raises leaves the others to be made."""
        self._waiting.append(own := _Waiting(change))
        try:
            await asyncio.sleep(0)
            async with self._turn:
                if not own.is_done:
                    await self._before_write()
                    try:
                        await self._write([each for each in self._waiting if not each.is_done])
                    except ValueError:  # Any of them may be the one that cannot be stored.
                        await self._write([own])
        finally:
            self._waiting.remove(own)
        if own.error:
            raise own.error

    async def _write(self, batch: list[_Waiting]) -> None:
        def all_changes(registry: Registry) -> Registry:
            for each in batch:
                try:
                    registry, each.error = each.change(registry), None
                except Exception as error:
                    each.error = error
            return registry

        try:
            await self._registry.update(all_changes)
        except Unavailable as error:
            for each in batch:
                each.error = error
        for each in batch:
            each.is_done = True
