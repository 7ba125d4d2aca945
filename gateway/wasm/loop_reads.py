"""The input of a run on a thread. The gateway's state changes on the event loop, so it is read there."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from gateway.model.action import ActionInput
from gateway.model.catalog import Catalog
from gateway.model.conversation import Conversation
from gateway.model.reasons import Failure, Reason

_T = TypeVar("_T")
_POLL_SECONDS = 0.01


class _World(NamedTuple):
    catalog: Catalog
    read: Callable[[str], Conversation]

    def conversation(self, conversation_id: str) -> Conversation:
        return self.read(conversation_id)


def read_on_loop(given: ActionInput, is_stopped: Callable[[], bool]) -> ActionInput:
    """Call it on the loop. A stopped run waits for no answer, since the loop may be waiting for it."""
    loop = asyncio.get_running_loop()

    def on_loop(read: Callable[..., _T]) -> Callable[..., _T]:
        @lru_cache(maxsize=4)  # A guest that spins on a read must not keep the loop busy.
        def ask(*arguments: str) -> _T:
            done: Future[_T] = Future()
            loop.call_soon_threadsafe(_settle, done, read, arguments)
            while not wait([done], _POLL_SECONDS).done:
                if is_stopped():
                    raise Failure(Reason.PROCESSOR_UNAVAILABLE, "The run was stopped.")
            return done.result()

        return ask

    world = _World(given.world.catalog, on_loop(given.world.conversation))
    return structs.replace(
        given, world=world, marks=on_loop(given.marks), earlier_calls=on_loop(given.earlier_calls)
    )


def _settle(done: Future[_T], read: Callable[..., _T], arguments: tuple[Any, ...]) -> None:
    try:
        done.set_result(read(*arguments))
    except Exception as error:
        done.set_exception(error)
