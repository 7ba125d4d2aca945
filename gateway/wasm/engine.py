"""The process's one wasmtime engine, and the ticks that let a guest be paused whatever it does."""

import mmap
import os
import sys
import threading
import time

import wasmtime

import gateway.wasm.capi as capi
from gateway.model.errors import Error

CODE_SETTINGS = {
    "consume_fuel": True,
    "epoch_interruption": True,
    "wasm_relaxed_simd_deterministic": True,
    "wasm_threads": False,  # An atomic wait would block.
    "wasm_memory64": False,
}
"""What shapes the native code, and so belongs in the compile cache's key."""

_SLOTS = 64 + 4 * (os.cpu_count() or 1)
_SLOT_BYTES = (4 << 30) + (64 << 20)
_STACK_BYTES = 8 << 20  # Host functions run on the guest's stack, so it is as deep as a thread's.
_RESIDENT_BYTES = 4 << 20  # Holds QuickJS and 1 MB of input. Wiping it is quicker than faulting pages in.
_TICK_SECONDS = 0.01
_TICKS_AFTER_USE = 100

_lock = threading.Lock()
_engine: wasmtime.Engine | None = None
_in_use = threading.Event()


def engine() -> wasmtime.Engine:
    global _engine
    with _lock:
        if _engine is None:
            _refuse_unfit_python()
            config = wasmtime.Config()
            # On macOS. Wasmtime advises signals in a process that forks, as ours and a kernel do.
            config.macos_use_mach_ports = False
            for name, value in CODE_SETTINGS.items():
                setattr(config, name, value)
            slots = _SLOTS if _has_room_for_pool() else 0
            capi.tune(config, stack_bytes=_STACK_BYTES, slots=slots, resident_bytes=_RESIDENT_BYTES)
            _engine = wasmtime.Engine(config)
            threading.Thread(target=_tick, args=(_engine,), name="wasm-ticker", daemon=True).start()
        return _engine


def _refuse_unfit_python() -> None:
    """Host functions run on the guest's stack, which 3.14.0 takes for an overflow of its own, and aborts."""
    if sys.version_info[:3] == (3, 14, 0):
        raise Error("Python 3.14.0 crashes when it runs an action. Install Python 3.14.1 or later.")


def keep_ticking() -> None:
    """Call before advancing a guest. An idle process is not woken."""
    if not _in_use.is_set():
        _in_use.set()


def _tick(engine: wasmtime.Engine) -> None:
    """Fuel pauses most guests sooner, but some instructions take far longer than their fuel says."""
    while _in_use.wait():
        _in_use.clear()
        for _ in range(_TICKS_AFTER_USE):
            time.sleep(_TICK_SECONDS)
            engine.increment_epoch()


def _has_room_for_pool() -> bool:
    """The pool reserves address space, and wasmtime aborts the process if it cannot, as under `ulimit -v`."""
    if sys.platform == "win32":
        return False
    try:
        mmap.mmap(-1, 2 * _SLOTS * _SLOT_BYTES, flags=mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        return False
    return True
