"""Where and when actions run, so that a slow one neither stalls another nor gets it refused.

quick     Ends within QUICK_SECONDS, on the event loop, as any other step of a request does.
longer    Goes on a slice at a time, between other requests, for up to LOOP_SECONDS.
long      On a thread, for as long as ordinary code may need for its input.
overdue   Past that time, which a run that spins soon is. On a thread, for SLOW_SECONDS more.
slow      On a thread, until its deadline. Only here is a run refused for having to wait.
huge      One at a time, because its input is large enough to earn it much more memory. If the seat is free,
          it first goes on as a longer one does. After that, or after a wait, it is on a thread.

Each but the first is a lane with a few seats, which bounds memory. A run changes nothing, so one that
outgrows its lane drops its instance, waits for the next lane, and starts again there.

Times are processor time, so that a busy machine makes no run slow. Threads come last because each
host call from one has to win the GIL back from a busy loop.
"""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

from gateway.burst_limiter import BurstLimiter
from gateway.environment import limit_variable
from gateway.model.action import ActionInput, ActionRun, ProcessorLimits
from gateway.model.reasons import Reason
from gateway.wasm.budget import Budget
from gateway.wasm.component import Component
from gateway.wasm.execution import Execution
from gateway.wasm.instance_pool import InstancePool
from gateway.wasm.lane import MAX_WAITING, Lane
from gateway.wasm.loop_reads import read_on_loop

SLICE_SECONDS = 0.0005
QUICK_SECONDS = 0.002
LOOP_SECONDS = 0.02
SLOW_SECONDS = 0.05
HUGE_SIZE = 1 << 20
LOOP_SEATS = 2
"""Each adds a slice to every turn of the loop, and a call takes many turns."""
PATIENCE_SECONDS = 3.0
"""Were a slow run refused at once, its caller could come straight back and fill the earlier lanes."""

_THREAD_SLICE_SECONDS = 0.005
_SPINNING_NICENESS = 5
"""Or runs that spin would take as much of each core as the event loop gets."""
# Handing a guest its context cannot be paused. Past either of these, it takes too long for the loop.
_MAX_LOOP_SIZE = 4 << 20
_MAX_LOOP_ARGUMENTS = 2000

LONGER, LONG, OVERDUE, SLOW, HUGE = range(5)


def _lane_for(attempt: Execution) -> int:
    if attempt.budget.size >= HUGE_SIZE:
        return HUGE
    if (excess := attempt.used - attempt.budget.ordinary_seconds) > 0:
        return SLOW if excess >= SLOW_SECONDS else OVERDUE
    return LONG if attempt.used >= LOOP_SECONDS else LONGER


class Runner:
    """Used from one event loop at a time."""

    def __init__(self, limits: ProcessorLimits, *, sheds_load: bool = True) -> None:
        """Without `sheds_load`, every run waits its turn. That suits a suite, whose load is its own."""
        self.limits = limits
        self.lanes = (
            Lane(LOOP_SEATS, is_bounded=sheds_load),
            Lane(limits.concurrency, is_bounded=sheds_load),
            Lane(max(1, limits.concurrency // 2), is_bounded=sheds_load),
            Lane(
                limits.concurrency, is_bounded=sheds_load, patience=PATIENCE_SECONDS if sheds_load else None
            ),
            Lane(1, is_bounded=sheds_load),
        )
        self._threads: set[threading.Thread] = set()
        self._closed = threading.Event()
        self._pool = InstancePool()
        self._burst_limiter = BurstLimiter()

    async def run(self, component: Component, given: ActionInput) -> ActionRun:
        """A guest's fault is the run's `failure`, never an exception."""
        in_burst = await self._burst_limiter.enter()
        budget = self._budget(component, given)
        if budget.size > _MAX_LOOP_SIZE or len(given.arguments) > _MAX_LOOP_ARGUMENTS:
            return await self._go_on(component, given, budget, HUGE if budget.size >= HUGE_SIZE else LONG)
        attempt = Execution(component, given, budget, self._pool.take)
        while not attempt.advance(SLICE_SECONDS):
            if attempt.used >= QUICK_SECONDS - SLICE_SECONDS:  # Its longest slice is not counted.
                return await self._go_on(component, given, budget, _lane_for(attempt), attempt)
        run = attempt.close(self._pool.replace_soon)
        if in_burst:
            await asyncio.sleep(0)  # The rest of the group runs while the guest's code is still cached.
        return run

    def close(self) -> None:
        """Stop the runs that are under way or waiting, which fail, and wait for their threads."""
        self._pool.clear()
        closed, self._closed = self._closed, threading.Event()
        closed.set()
        for thread in list(self._threads):
            thread.join()

    async def _go_on(
        self,
        component: Component,
        given: ActionInput,
        budget: Budget,
        lane: int,
        attempt: Execution | None = None,
    ) -> ActionRun:
        closed = self._closed
        if attempt and not (lane in (LONGER, HUGE) and self.lanes[lane].enter_now()):
            attempt.close()
            attempt = None
        while attempt or await self.lanes[lane].enter():
            if attempt or lane == LONGER:
                attempt = await self._on_loop(component, given, lane, attempt, closed)
            else:
                attempt = await self._on_thread(component, given, lane, closed)
            if attempt.has_ended:
                return attempt.run
            budget, lane = attempt.budget, _lane_for(attempt)
            if closed.is_set():
                return _not_run(component, budget, Reason.PROCESSOR_UNAVAILABLE, "The runner was closed.")
            attempt = None
        return _not_run(component, budget, Reason.PROCESSOR_OVERLOADED, self._why_refused(lane))

    async def _on_loop(
        self,
        component: Component,
        given: ActionInput,
        lane: int,
        attempt: Execution | None,
        closed: threading.Event,
    ) -> Execution:
        """Like `_on_thread`, it gives back the seat and returns the attempt closed."""
        try:
            attempt = attempt or Execution(component, given, self._budget(component, given))
            try:
                while _lane_for(attempt) == lane and attempt.used < LOOP_SECONDS and not closed.is_set():
                    await asyncio.sleep(0)
                    if attempt.advance(SLICE_SECONDS):
                        break
            finally:
                attempt.close()
        finally:
            self.lanes[lane].leave()
        return attempt

    async def _on_thread(
        self, component: Component, given: ActionInput, lane: int, closed: threading.Event
    ) -> Execution:
        done: Future[Execution] = Future()
        done.set_running_or_notify_cancel()
        cancelled = threading.Event()

        def is_stopped() -> bool:
            return cancelled.is_set() or closed.is_set()

        def run(given: ActionInput) -> Execution:
            if (
                lane in (OVERDUE, SLOW) and sys.platform == "linux"
            ):  # Only there has a thread its own priority.
                with suppress(OSError):
                    os.nice(_SPINNING_NICENESS)
            attempt = Execution(component, given, self._budget(component, given), has_thread=True)
            try:
                while _lane_for(attempt) <= lane and not is_stopped():
                    if attempt.advance(_THREAD_SLICE_SECONDS):
                        break
            finally:
                attempt.close()
            return attempt

        def work(given: ActionInput) -> None:
            try:
                try:
                    attempt = run(given)
                finally:
                    self.lanes[lane].leave()
                    self._threads.discard(thread)
                done.set_result(attempt)
            except BaseException as error:
                done.set_exception(error)

        thread = threading.Thread(target=work, args=[read_on_loop(given, is_stopped)], name="wasm-action")
        self._threads.add(thread)
        try:
            thread.start()
        except RuntimeError:  # The system allows no more threads.
            self.lanes[lane].leave()
            self._threads.discard(thread)
            raise
        try:
            return await asyncio.wrap_future(done)
        finally:
            cancelled.set()

    def _budget(self, component: Component, given: ActionInput) -> Budget:
        """A new one for each attempt, so that a run that started again has the limits of one that did not."""
        return Budget(self.limits, given, component.source is not None)

    def _why_refused(self, lane: int) -> str:
        if lane != SLOW:
            return f"{MAX_WAITING:,} other actions are waiting to run. Make them quicker."
        return (
            f"The action is slow, and other slow ones hold all {self.limits.concurrency} permits. "
            f"Look for an endless loop, or raise {limit_variable('concurrency')}."
        )


def _not_run(component: Component, budget: Budget, reason: Reason, detail: str) -> ActionRun:
    run = ActionRun(budget.limits, component.sha256, component.source is not None)
    run.failure, run.detail = reason, detail
    if reason is Reason.PROCESSOR_OVERLOADED:
        budget.close_if_padded(run, ran_out=True)
    return run
