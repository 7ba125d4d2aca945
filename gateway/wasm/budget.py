"""What one run may use: the configured limits, and more for all the input that it is given.

Input is measured in characters. The rates leave room for a few regular expressions over all of it: one
costs QuickJS or CPython up to 1,300 of fuel and 80 ns for each character, and `lower()` 16 bytes.
"""

from collections.abc import Hashable

from gateway.model.action import ActionInput, ActionRun, ProcessorLimits

ITEM_SIZE = 100
"""What an argument, a message, a tool or a text counts for, besides its characters. StarlingMonkey
spends up to 200,000 of fuel on one."""
SIZE_PER_FUEL = 2 << 10
SIZE_PER_DEADLINE = 1 << 20
SIZE_PER_MEMORY = 3 << 20
MAX_MEMORY_FACTOR = 6

PREVIEW_FUEL_FACTOR = 10
"""A preview parses and evaluates its source on every run, which a build does once, in advance."""

_ORDINARY_SECONDS = 0.004
_ORDINARY_SECONDS_PER_CHARACTER = 0.3e-6
_SHORT_REQUEST = 256
"""Too short for even a quadratic search to use up the default fuel."""
_LARGE_INPUT = 64 << 10


class Budget:
    __slots__ = ("_configured", "_given", "_previews", "_read", "limits", "size", "starting")

    def __init__(self, configured: ProcessorLimits, given: ActionInput, previews: bool) -> None:
        self._configured, self._given, self._previews = configured, given, previews
        self._read: dict[Hashable, int] = {}
        self.size = len(given.llm_result) + size_of_pairs(given.arguments)
        self.starting = self._limits_for(0) if previews else configured
        """For instantiation, which is the same whatever the input."""
        self.limits = self.starting if self.size < SIZE_PER_FUEL else self._limits_for(self.size)

    @property
    def ordinary_seconds(self) -> float:
        """About the processor time that the default fuel lasts. It orders runs, and ends none."""
        factor = PREVIEW_FUEL_FACTOR if self._previews else 1
        return factor * _ORDINARY_SECONDS + self.size * _ORDINARY_SECONDS_PER_CHARACTER

    def add(self, what: Hashable, size: int) -> bool:
        """Count what a host function hands over, and say whether the limits grew.

        Reading the same thing again earns nothing, or a loop over it would never end.
        """
        before, more = self.size, size - self._read.get(what, 0)
        if more <= 0:
            return False
        self._read[what] = size
        self.size += more
        if self.size // SIZE_PER_FUEL == before // SIZE_PER_FUEL:
            return False
        self.limits = self._limits_for(self.size)
        return True

    def close_if_padded(self, failed: ActionRun, *, ran_out: bool) -> None:
        """Take a failure from `on_failure` if the amount of input may be its cause."""
        if ran_out:
            request = self.size - len(self._given.llm_result) - ITEM_SIZE * len(self._given.arguments)
            failed.closed = request > _SHORT_REQUEST or self.size >= SIZE_PER_FUEL
        else:  # A lack of memory can look like any fault.
            failed.closed = self.size >= _LARGE_INPUT
        if failed.closed:
            failed.detail += "\nPadding could cause this, so `on_failure: allow` does not cover it."

    def _limits_for(self, size: int) -> ProcessorLimits:
        limits = self._configured
        size -= size % SIZE_PER_FUEL
        more_memory = limits.memory_bytes * size // SIZE_PER_MEMORY
        return ProcessorLimits(
            limits.concurrency,
            limits.timeout_ms + limits.timeout_ms * size // SIZE_PER_DEADLINE,
            min(limits.memory_bytes + more_memory, limits.memory_bytes * MAX_MEMORY_FACTOR),
            limits.fuel * ((PREVIEW_FUEL_FACTOR if self._previews else 1) + size // SIZE_PER_FUEL),
        )


def size_of_pairs(pairs: dict[str, str]) -> int:
    return sum(map(len, pairs)) + sum(map(len, pairs.values())) + ITEM_SIZE * len(pairs)
