"""One action on one input: run it in slices until its deadline, and explain how it ended."""

import re
from collections.abc import Callable, Hashable
from time import perf_counter, thread_time

from gateway.environment import limit_variable
from gateway.model.action import ActionInput, ActionRun
from gateway.model.reasons import Failure, Reason
from gateway.wasm.budget import SIZE_PER_FUEL, Budget
from gateway.wasm.component import Component
from gateway.wasm.engine import keep_ticking
from gateway.wasm.host import Host, lower_context
from gateway.wasm.invocation import InstanceSpec, Invocation
from gateway.wasm.values import Trap

_OUT_OF_MEMORY = "out of memory|memory allocation of|MemoryError"
_RAN_OUT = re.compile(
    f"{_OUT_OF_MEMORY}|all fuel consumed|fuel allocated for hostcalls|maximum concurrent"
    "|call stack|stack overflow|too much recursion|RecursionError|out of bounds memory access"
)
"""As wasmtime and each language say it. A stack that is kept in memory overflows out of bounds."""


class Execution:
    __slots__ = ("_host", "_invocation", "_is_over", "_longest", "budget", "has_ended", "run", "used")

    def __init__(
        self,
        component: Component,
        given: ActionInput,
        budget: Budget,
        make: Callable[[InstanceSpec], Invocation] = Invocation,
        *,
        has_thread: bool = False,
    ) -> None:
        self.budget = budget
        self.run = ActionRun(budget.limits, component.sha256, component.source is not None)
        self.used = 0.0
        """Seconds of processor time, less the longest slice, which may have held a garbage collection."""
        self.has_ended = False
        """Whether the guest has returned, trapped or passed its deadline."""
        self._longest = 0.0
        self._is_over = False
        self._host = Host(given, self.run, component.source)
        self._host.count_input = self._count_input
        argument, starting = lower_context(given), budget.starting
        self._invocation = make(
            InstanceSpec(component.program, starting.memory_bytes, starting.fuel, has_thread=has_thread)
        )
        self._invocation.host, self._invocation.argument = self._host, argument
        if budget.limits is not starting:
            self._invocation.call_limits = budget.limits.memory_bytes, budget.limits.fuel

    def advance(self, seconds: float) -> bool:
        """Run for about this long, and return `has_ended`."""
        keep_ticking()
        start, before = perf_counter(), thread_time()
        self.has_ended = self._is_over = self._invocation.advance(start + seconds)
        self.run.ms += (perf_counter() - start) * 1000
        if not self._is_over:
            spent = thread_time() - before
            self.used += min(spent, self._longest)
            self._longest = max(spent, self._longest)
            self.has_ended = self.used * 1000 >= self.run.limits.timeout_ms
        return self.has_ended

    def close(self, free: Callable[[Invocation], None] = Invocation.close) -> ActionRun:
        """Free the instance, stopping it if need be. Call exactly once."""
        run, invocation = self.run, self._invocation
        run.fuel, run.memory_bytes = invocation.stop()
        free(invocation)
        self._host.close()
        if invocation.error is not None or not self._is_over:
            self._fail()
            self.budget.close_if_padded(run, ran_out=self._ran_out())
        return run

    def _count_input(self, what: Hashable, size: int) -> None:
        if self.budget.add(what, size):
            limits = self.run.limits = self.budget.limits
            self._invocation.raise_limits(limits.memory_bytes, limits.fuel)

    def _ran_out(self) -> bool:
        """Of fuel, time, memory or stack."""
        error, host = self._invocation.error, self._host
        return (
            error is None
            or bool(_RAN_OUT.search(f"{error}\n{host.last_error or host.stderr}"))
            or (self.run.memory_bytes or 0) > self.run.limits.memory_bytes // 2
        )

    def _fail(self) -> None:
        run, invocation = self.run, self._invocation
        started = invocation.instantiated
        run.failure = Reason.PROCESSOR_EXECUTION_FAILED if started else Reason.PROCESSOR_INSTANTIATION_FAILED
        match invocation.exception:
            case None if invocation.error is None:
                run.detail = (
                    f"The action ran past its deadline of {run.limits.timeout_ms:,} ms. "
                    f"Look for an endless loop, or raise {limit_variable('timeout_ms')}."
                )
            case None:
                run.detail = self._explain_trap(invocation.error or "")
            case Trap() as trap:
                run.detail = str(trap)
            case Failure() as failure:
                run.failure, run.detail = failure.reason, failure.detail
            case Exception() as error:
                run.failure = Reason.INTERNAL_ERROR
                run.detail = f"A host function failed: {type(error).__name__}: {error}"
            case interruption:
                raise interruption

    def _explain_trap(self, error: str) -> str:
        run, limits = self.run, self.run.limits
        cause = re.sub(r"^(\d+: )?(wasm trap: )?", "", error.strip().splitlines()[-1].strip())[:300]
        memory = f"its memory limit of {limits.memory_bytes:,} bytes"
        variable = limit_variable("memory_bytes")
        raise_memory = f"Use less, or raise {variable}."
        if "all fuel consumed" in cause:
            size, advice = self.budget.size, "Look for an endless loop, or raise"
            if size >= SIZE_PER_FUEL:
                advice = (
                    f"That allows for its input of about {size:,} characters. "
                    "Look for an endless loop or a regular expression that backtracks, or raise"
                )
            return f"The action used all {limits.fuel:,} of its fuel. {advice} {limit_variable('fuel')}."
        if "fuel allocated for hostcalls" in cause:
            return "The action passed more data to one host function than wasmtime allows."
        if "call stack exhausted" in cause:
            return "The action ran out of stack. Look for endless recursion."
        if "exceeds memory limits" in cause:
            return f"The action needs more than {memory} just to start. Raise {variable}."
        if "maximum concurrent" in cause:
            run.failure = Reason.PROCESSOR_OVERLOADED
            return f"Too many actions are running at once. Lower {limit_variable('concurrency')}."
        if not self._invocation.instantiated:
            return self._host.last_error or f"The action could not start: {cause}."
        output = self._host.last_error or self._host.stderr
        if output:
            is_memory = re.search(_OUT_OF_MEMORY, output)
            return f"{output}\nThe action reached {memory}. {raise_memory}" if is_memory else output
        if (run.memory_bytes or 0) > limits.memory_bytes // 2:
            return f"The action trapped ({cause}) near {memory}. {raise_memory}"
        if "unreachable" in cause:
            return (
                "The action trapped without saying why: an uncaught exception, a panic, or an allocation "
                f"past {memory}. One made by `workbench build` reports its exception and line."
            )
        return f"The action trapped: {cause}."
