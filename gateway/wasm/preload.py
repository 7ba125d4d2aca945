"""Calling a component once and keeping its memory, which is how a build saves a loaded JavaScript module."""

import asyncio
from time import perf_counter

from gateway.model.errors import Error
from gateway.wasm.component import MAX_COMPONENT_BYTES, Component, cause_of, empty_host
from gateway.wasm.engine import keep_ticking
from gateway.wasm.host import lower_context
from gateway.wasm.invocation import InstanceSpec, Invocation

_MEMORY_BYTES = MAX_COMPONENT_BYTES - (16 << 20)  # The rest is room for the code.
_FUEL = (1 << 63) - 1
_SLICE_SECONDS = 0.002


class PreloadError(Error):
    """The error that the guest logged last, or else its trap."""


async def memory_after(component: Component, text: str) -> bytes:
    """Call `evaluate` with `text` as the engine's result. It runs until it ends or the task is cancelled."""
    host = empty_host(text)
    invocation = Invocation(InstanceSpec(component.program, _MEMORY_BYTES, _FUEL))
    try:
        invocation.host, invocation.argument = host, lower_context(host.given)
        while True:
            keep_ticking()
            if invocation.advance(perf_counter() + _SLICE_SECONDS):
                break
            await asyncio.sleep(0)
        if invocation.error is not None:
            trap = cause_of(invocation.error).removeprefix("wasm trap: ")
            raise PreloadError(host.last_error or f"The module trapped as it loaded: {trap}.")
        return invocation.copy_memory()
    finally:
        invocation.close()
