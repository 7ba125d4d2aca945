"""A few seats and the queue for them."""

import asyncio
import threading
from concurrent.futures import Future

MAX_WAITING = 1024


class Lane:
    """Unlike a semaphore of asyncio, it belongs to no loop, and any thread may give a seat back."""

    def __init__(self, seats: int, *, patience: float | None = None, is_bounded: bool = True) -> None:
        self.seats, self._patience, self._is_bounded = seats, patience, is_bounded
        self.taken = 0
        self._waiting: dict[Future[None], None] = {}
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def enter_now(self) -> bool:
        with self._lock:
            return self._take()

    async def enter(self) -> bool:
        """False if the queue is full, or no seat came within the lane's patience."""
        turn: Future[None] = Future()
        with self._lock:
            if self._take():
                return True
            if self._is_bounded and len(self._waiting) >= MAX_WAITING:
                return False
            self._waiting[turn] = None
        try:
            async with asyncio.timeout(self._patience):
                await asyncio.wrap_future(turn)
        except TimeoutError:
            self._give_up(turn)
            return False
        except BaseException:
            self._give_up(turn)
            raise
        return True

    def leave(self) -> None:
        with self._lock:
            while self._waiting:
                del self._waiting[turn := next(iter(self._waiting))]
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self.taken -= 1

    def _take(self) -> bool:
        is_free = self.taken < self.seats
        if is_free:
            self.taken += 1
        return is_free

    def _give_up(self, turn: Future[None]) -> None:
        with self._lock:
            self._waiting.pop(turn, None)
        if not turn.cancel():  # The seat came at the same moment.
            self.leave()
