"""The way below wasmtime-py's public classes, to the C API of the same library.

Those classes look types up on every call, and offer neither pooling nor calls that can be paused.
Only this module, `values` and `invocation` go there. Their layouts are those of the pinned wasmtime.
The tests hold them against its own ctypes declarations, and hold whole runs against the public classes.
"""

import ctypes
from ctypes import addressof, c_char, c_void_p
from typing import Any

import wasmtime
from wasmtime import _ffi

MAX_INSTANCES = 128  # A Python action has about 40.
MAX_MEMORIES = 8
MAX_TABLES = 8
MAX_TABLE_ELEMENTS = 10_000
_WARM_SLOTS = 16

# Giving up the GIL costs more than these calls do, so only running a guest gives it up.
_HOLDING_GIL = ctypes.PyDLL(str(_ffi.filename))
PROCESS = memoryview((c_char * (1 << 62)).from_address(0)).cast("B")  # Indexed by address.


def bind(name: str, arity: int, result: Any = c_void_p, library: ctypes.CDLL = _HOLDING_GIL) -> Any:
    """Every parameter that we pass is a pointer or an integer that fits a register."""
    function = library[f"wasmtime_{name}"]
    function.argtypes = [c_void_p] * arity
    function.restype = result
    return function


def address_of(managed: Any) -> int:
    return addressof(managed.ptr().contents)


def consume_error(error: int) -> str:
    return str(wasmtime.WasmtimeError._from_ptr(ctypes.cast(error, ctypes.POINTER(_ffi.wasmtime_error_t))))


def tune(config: wasmtime.Config, *, stack_bytes: int, slots: int, resident_bytes: int) -> None:
    """The settings that `wasmtime.Config` lacks. With `slots`, that many memories are kept for reuse."""
    _ffi.wasmtime_config_async_stack_size_set(config.ptr(), stack_bytes)
    _ffi.wasmtime_config_wasm_component_model_async_set(config.ptr(), False)
    _ffi.wasmtime_config_concurrency_support_set(config.ptr(), False)
    if not slots:
        return
    pool = _ffi.wasmtime_pooling_allocation_config_new()
    for setting, value in {
        "total_component_instances": slots,
        "total_stacks": slots,
        "total_memories": slots,
        "total_gc_heaps": slots,
        "total_tables": slots * MAX_TABLES,
        "total_core_instances": slots * MAX_INSTANCES,
        "max_unused_warm_slots": _WARM_SLOTS,
        "max_memories_per_module": MAX_MEMORIES,
        "max_tables_per_module": MAX_TABLES,
        "max_core_instance_size": 64 << 20,
        "max_component_instance_size": 64 << 20,
        "linear_memory_keep_resident": resident_bytes,
        "table_keep_resident": MAX_TABLE_ELEMENTS * 8,
    }.items():
        getattr(_ffi, f"wasmtime_pooling_allocation_config_{setting}_set")(pool, value)
    _ffi.wasmtime_pooling_allocation_strategy_set(config.ptr(), pool)
    _ffi.wasmtime_pooling_allocation_config_delete(pool)
