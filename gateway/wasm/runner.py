"""Where and when actions run, so that a slow one stalls nobody and a burst is never refused.

quick     Ends within QUICK_SECONDS, on the event loop, as any other step of a request does.
longer    Goes on a slice at a time, between other requests. A few do so at once, which bounds memory.
slow      Still going after SLOW_SECONDS. Takes a permit and moves to a thread.

Both are processor time, so that a busy machine makes no run slow. Threads come last because each
host call from one has to win the GIL back from a busy loop.
"""

import asyncio
import threading
from concurrent.futures import Future
from time import thread_time

from gateway.burst_limiter import BurstLimiter
from gateway.model.action import ActionInput, ActionRun, ProcessorLimits
from gateway.model.reasons import Reason
from gateway.wasm.component import Component
from gateway.wasm.execution import Execution
from gateway.wasm.instance_pool import InstancePool

QUICK_SECONDS = 0.002
SLICE_SECONDS = 0.0005
SLOW_SECONDS = 0.05
TURNS = 4
"""More than one, so that a run on its way to being slow keeps no other waiting."""
_THREAD_SLICE_SECONDS = 0.01
_WAIT_SECONDS = 0.01


class _Full(Exception):
    def __init__(self, run: ActionRun) -> None:
        self.run = run


class Runner:
    """Used from one event loop at a time."""

    def __init__(self, limits: ProcessorLimits, *, sheds_load: bool = True) -> None:
        """Without `sheds_load`, a run waits for a permit. That suits a suite, whose load is its own."""
        self.limits = limits
        self._sheds_load = sheds_load
        self._permits: dict[threading.Thread, threading.Event] = {}
        """The thread of each slow run, and the event that stops it."""
        self._pool = InstancePool()
        self._burst_limiter = BurstLimiter()
        self._longer = 0
        """Runs that have a turn or are waiting for one."""
        self._turns = asyncio.Semaphore(TURNS)

    @property
    def permits_held(self) -> int:
        return len(self._permits)

    async def run(self, component: Component, given: ActionInput) -> ActionRun:
        """A guest's fault is the run's `failure`, never an exception."""
        in_burst = await self._burst_limiter.enter()
        while True:
            try:
                run = await self._run(component, given)
                break
            except _Full as full:
                if self._sheds_load:
                    return self._overloaded(full.run)
            await asyncio.sleep(_WAIT_SECONDS)
        if in_burst:
            await asyncio.sleep(0)  # The rest of the group runs while the guest's code is still cached.
        return run

    async def _run(self, component: Component, given: ActionInput) -> ActionRun:
        if self._is_full():
            raise _Full(ActionRun(self.limits, component.sha256, component.source is not None))
        attempt = Execution(component, given, self.limits, self._pool.take)
        if not attempt.advance(SLICE_SECONDS):
            start = thread_time()  # A system call, which most runs are spared.
            while not attempt.advance(SLICE_SECONDS):
                if thread_time() - start >= QUICK_SECONDS - SLICE_SECONDS:
                    return await self._continue(attempt)
        return attempt.close(self._pool.replace_soon)

    def close(self) -> None:
        """Stop the slow runs, which fail, and wait until they have."""
        self._pool.clear()
        running = dict(self._permits)
        for stop in running.values():
            stop.set()
        for thread in running:
            thread.join()

    def _is_full(self) -> bool:
        return len(self._permits) >= self.limits.concurrency

    async def _continue(self, attempt: Execution) -> ActionRun:
        must_wait = self._longer >= TURNS
        if must_wait:
            # No instance is held while waiting. A run changes nothing, so it can start again.
            attempt.close()
        elif not self._longer:
            self._turns = asyncio.Semaphore(TURNS)  # It belongs to one loop, which a runner may outlive.
        self._longer += 1
        try:
            async with self._turns:
                if must_wait:
                    attempt = attempt.again()
                is_over = await self._share_loop(attempt)
        finally:
            self._longer -= 1
        if is_over:
            return attempt.close()
        if self._is_full():
            raise _Full(attempt.close())
        return await self._finish_on_thread(attempt)

    async def _share_loop(self, attempt: Execution) -> bool:
        """False if the run turns out slow, or slow ones have taken every permit."""
        spent = 0.0
        try:
            while spent < SLOW_SECONDS and not self._is_full():
                await asyncio.sleep(0)
                start = thread_time()
                if attempt.advance(SLICE_SECONDS):
                    return True
                # One long slice proves nothing: it may have held a garbage collection.
                spent += min(thread_time() - start, SLOW_SECONDS / 4)
        except BaseException:
            attempt.close()
            raise
        return False

    async def _finish_on_thread(self, attempt: Execution) -> ActionRun:
        done: Future[ActionRun] = Future()
        done.set_running_or_notify_cancel()
        stop = threading.Event()

        def work() -> None:
            try:
                try:
                    while not (is_over := attempt.advance(_THREAD_SLICE_SECONDS)) and not stop.is_set():
                        pass
                    run = attempt.close()
                finally:
                    del self._permits[thread]
                if not is_over:
                    run.failure, run.detail = Reason.PROCESSOR_UNAVAILABLE, "The runner was closed."
                done.set_result(run)
            except BaseException as error:
                done.set_exception(error)

        thread = threading.Thread(target=work, name="wasm-action")
        self._permits[thread] = stop
        thread.start()
        try:
            return await asyncio.wrap_future(done)
        finally:
            stop.set()

    def _overloaded(self, run: ActionRun) -> ActionRun:
        run.failure = Reason.PROCESSOR_OVERLOADED
        run.detail = (
            f"Slow actions hold all {self.limits.concurrency} permits. Make them quicker, "
            "or raise WANAKU_EVALUATOR_PROCESSOR_CONCURRENCY."
        )
        return run
