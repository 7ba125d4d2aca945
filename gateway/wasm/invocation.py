"""Linking a component to host functions, and driving one call of it, through wasmtime's C API."""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Mapping
from ctypes import CFUNCTYPE, addressof, c_bool, c_size_t, c_uint64, c_void_p
from struct import Struct
from time import perf_counter
from typing import Any, NamedTuple

import wasmtime
from wasmtime import _ffi, component

from gateway.wasm.capi import (
    MAX_INSTANCES,
    MAX_MEMORIES,
    MAX_TABLE_ELEMENTS,
    MAX_TABLES,
    PROCESS,
    address_of,
    bind,
    consume_error,
)
from gateway.wasm.values import NONE, VAL, Handle, Value, lift, lower_handle

_store_new = bind("store_new", 3)
_store_context = bind("store_context", 1)
_store_limiter = bind("store_limiter", 6, None)
_store_delete = bind("store_delete", 1, None)
_set_fuel = bind("context_set_fuel", 2)
_get_fuel = bind("context_get_fuel", 2)
_pause_on_fuel = bind("context_fuel_async_yield_interval", 2)
_set_epoch_deadline = bind("context_set_epoch_deadline", 2, None)
_pause_on_epoch = bind("context_epoch_deadline_async_yield_and_update", 2)
_instantiate = bind("component_linker_instantiate_async", 5)
_get_func = bind("component_instance_get_func", 4, c_bool)
_call = bind("component_func_call_async", 7)
_poll = bind("call_future_poll", 1, c_bool, _ffi.dll)
_future_delete = bind("call_future_delete", 1, None)
_add_func = bind("component_linker_instance_add_func_async", 6)
_val_clone = bind("component_val_clone", 2, None)
_error_new = bind("error_new", 1)
_memory_data = bind("memory_data", 2)
_memory_size = bind("memory_data_size", 2, c_size_t)
_add_resource = bind("component_linker_instance_add_resource", 7)

_WORD = Struct("Q")


# Host functions.


class HostFunction(NamedTuple):
    call: Callable[..., Value | Handle | None]
    """Takes the invocation's host, then the guest's arguments."""
    max_bytes: int = 4096
    """Each string argument is cut to this. Above MAX_LIST_BYTES, the limits on a list grow with it."""


_running: dict[int, "Invocation"] = {}
"""By the address of their store's context, which is all that a callback is told."""


def _may_continue(context: int) -> bool:
    return perf_counter() < _running[context]._pause_at


_CONTINUATION = Struct("QQQ")
_may_continue_callback = CFUNCTYPE(c_bool, c_void_p)(_may_continue)
_MAY_CONTINUE = ctypes.cast(_may_continue_callback, c_void_p).value
# Any C function that returns true will do, and this one spares a call back into Python.
_CONTINUE = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, c_void_p).value
_Callback = CFUNCTYPE(None, *[c_size_t] * 9)
_callbacks: dict[HostFunction, Any] = {}


def _callback(function: HostFunction) -> Any:
    call, max_bytes = function

    def callback(
        _: int, context: int, __: int, args: int, count: int, results: int, wanted: int, error: int, then: int
    ) -> None:
        _CONTINUATION.pack_into(PROCESS, then, _CONTINUE, context, 0)
        invocation = _running[context]
        try:
            if not count:
                value = call(invocation.host)
            elif count == 1:
                value = call(invocation.host, lift(context, args, max_bytes))
            else:
                places = range(args, args + count * VAL.size, VAL.size)
                value = call(invocation.host, *[lift(context, place, max_bytes) for place in places])
            if wanted and value is not None:
                if isinstance(value, Handle):
                    lower_handle(context, value, results)
                else:
                    _val_clone(value[0], results)
            if perf_counter() >= invocation._pause_at:  # A host call takes time, and almost no fuel.
                _WORD.pack_into(PROCESS, then, _MAY_CONTINUE)
        except BaseException as exception:  # Nothing may unwind into wasmtime.
            invocation.exception = exception
            _WORD.pack_into(PROCESS, error, _error_new(b"stopped by the host"))

    return _callbacks.setdefault(function, _Callback(callback))


class LinkedComponent:
    """A compiled component, which it takes over, linked once to each interface's functions and resources."""

    def __init__(
        self,
        engine: wasmtime.Engine,
        compiled: component.Component,
        imports: Mapping[str, Mapping[str, HostFunction | Handle]],
        export: str,
        modules: Iterable[tuple[str, wasmtime.Module]] = (),
    ) -> None:
        linker = component.Linker(engine)
        with linker.root() as root:
            for name, module in modules:
                root.add_module(name, module)
            for interface, items in imports.items():
                with root.add_instance(interface) as instance:
                    for name, item in items.items():
                        _define(instance, name, item)
        index = compiled.get_export_index(export)
        self._engine = address_of(engine)
        self._component = self._take(compiled, _ffi.wasmtime_component_delete)
        self._linker = self._take(linker, _ffi.wasmtime_component_linker_delete)
        self._export = self._take(index, _ffi.wasmtime_component_export_index_delete)
        self._memories: list[bytes] = []
        self.core_instances: int | None = None

    def find_memories(self, host: object, memory_bytes: int, fuel: int) -> None:
        """Learn where the memories of an instance are, so that invocations can tell their size.

        A component hides its core instances, but a store numbers them from 1, the same way each
        time, and the smallest limit that admits them all is their count.
        """
        for count in range(1, MAX_INSTANCES + 1):
            trial = Invocation(InstanceSpec(self, memory_bytes, fuel, count))
            trial.host = host
            try:
                if not trial._wait(perf_counter() + 1):
                    return
                if trial.error is None:
                    self.core_instances = count
                    self._memories = list(trial._exported_memories(count))
                    return
                if "instance count too high" not in trial.error:
                    return
            finally:
                trial.close()

    def _take(self, managed: Any, delete: Callable[[Any], None]) -> int:
        """Own its pointer. wasmtime-py's finalizers raise if they run while the interpreter shuts down."""
        pointer = managed._consume()
        weakref.finalize(self, delete, pointer).atexit = False  # Another thread may still be in a guest.
        return addressof(pointer.contents)


_drop_nothing = CFUNCTYPE(c_size_t, c_void_p, c_void_p, ctypes.c_uint32)(lambda *_: 0)


def _define(instance: component.LinkerInstance, name: str, item: HostFunction | Handle) -> None:
    label = name.encode()
    if isinstance(item, Handle):
        with component.ResourceType.host(item.type) as kind:
            error = _add_resource(
                address_of(instance), label, len(label), address_of(kind), _drop_nothing, 0, 0
            )
    else:
        error = _add_func(address_of(instance), label, len(label), _callback(item), 0, 0)
    if error:
        raise wasmtime.WasmtimeError(consume_error(error))


# Invocations.

_Words = c_uint64 * 8
_ERROR, _FUEL, _INSTANCE, _FUNC = 0, 1, 2, 4
_FUEL_BETWEEN_PAUSES = 500_000
_FUEL_BETWEEN_PAUSES_ON_THREAD = 50_000_000  # Each pause takes the GIL from the event loop.
_MAX_LIMIT = (1 << 63) - 1


class InstanceSpec(NamedTuple):
    """All that an instance depends on before its call."""

    program: LinkedComponent
    memory_bytes: int
    fuel: int
    instances: int = MAX_INSTANCES
    has_thread: bool = False


class Invocation:
    """One call on a fresh instance, which advances a slice at a time, on any one thread at a time."""

    def __init__(self, spec: InstanceSpec) -> None:
        program, memory_bytes, fuel, _, has_thread = self.spec = spec
        self.host: object = None
        """What host functions are given. Set it and `argument` before advancing."""
        self.argument = NONE
        self.call_limits: tuple[int, int] | None = None
        """The memory and the fuel, if they are to be raised once it is instantiated."""
        self.instantiated = False
        self.error: str | None = None
        """Wasmtime's account of why the guest stopped short."""
        self.exception: BaseException | None = None
        """What a host function raised, if that is why."""
        self._pause_at = 0.0
        self._fuel = min(fuel, _MAX_LIMIT)
        self._store = store = _store_new(program._engine, 0, 0)
        self._context = context = _store_context(store)
        self._limit_memory(memory_bytes)
        _set_fuel(context, self._fuel)
        _pause_on_fuel(context, _FUEL_BETWEEN_PAUSES_ON_THREAD if has_thread else _FUEL_BETWEEN_PAUSES)
        _set_epoch_deadline(context, 1)
        _pause_on_epoch(context, 1)
        self._words = _Words()
        words = addressof(self._words)
        self._future = _instantiate(
            program._linker, context, program._component, words + 8 * _INSTANCE, words
        )
        _running[context] = self

    def prepare(self, until: float) -> bool:
        """Instantiate, or begin to. False if that failed, as it does if the guest needs its host already."""
        self._wait(until)
        return self.error is None

    def advance(self, until: float) -> bool:
        """Run to the end (True), or to the first pause after `perf_counter` reaches `until`."""
        if not self._wait(until):
            return False
        if self.instantiated or self.error is not None:
            return True
        self.instantiated = True
        if self.call_limits:
            self.raise_limits(*self.call_limits)
        context, words = self._context, addressof(self._words)
        _get_func(words + 8 * _INSTANCE, context, self.spec.program._export, words + 8 * _FUNC)
        self._future = _call(words + 8 * _FUNC, context, self.argument[0], 1, words, 0, words)
        return self._wait(until)

    def raise_limits(self, memory_bytes: int, fuel: int) -> None:
        """For a host function, while the guest waits on it. A guest that is only paused would undo it."""
        self.call_limits, fuel = None, min(fuel, _MAX_LIMIT)
        self._limit_memory(memory_bytes)
        _get_fuel(self._context, addressof(self._words) + 8 * _FUEL)
        _set_fuel(self._context, self._words[_FUEL] + fuel - self._fuel)
        self._fuel = fuel

    def stop(self) -> tuple[int, int | None]:
        """End the call. Returns the fuel that it used and the size of its largest memory."""
        context, words = self._context, self._words
        self._drop_future()
        _get_fuel(context, addressof(words) + 8 * _FUEL)
        peak = None
        if self.instantiated:
            store_id = _WORD.pack(words[_INSTANCE])
            for memory in self.spec.program._memories:
                peak = max(peak or 0, _memory_size(context, store_id + memory))
        return self._fuel - words[_FUEL], peak

    def copy_memory(self) -> bytes:
        """All of its largest memory."""
        context, store_id = self._context, _WORD.pack(self._words[_INSTANCE])
        memories = [store_id + memory for memory in self.spec.program._memories]
        largest = max(memories, key=lambda memory: _memory_size(context, memory))
        return ctypes.string_at(_memory_data(context, largest), _memory_size(context, largest))

    def close(self) -> None:
        """Free the instance. Call exactly once."""
        self._drop_future()
        del _running[self._context]
        _store_delete(self._store)

    def _limit_memory(self, memory_bytes: int) -> None:
        most = min(memory_bytes, _MAX_LIMIT)
        _store_limiter(self._store, most, MAX_TABLE_ELEMENTS, self.spec.instances, MAX_TABLES, MAX_MEMORIES)

    def _wait(self, until: float) -> bool:
        if self._future:
            self._pause_at = until
            while not _poll(self._future):
                if perf_counter() >= until:
                    return False
            self._drop_future()
            if error := self._words[_ERROR]:
                self.error = consume_error(error)
        return True

    def _drop_future(self) -> None:
        if self._future:
            _future_delete(self._future)
            self._future = None

    def _exported_memories(self, instances: int) -> Iterable[bytes]:
        """Those named as every toolchain does, each as a `wasmtime_memory_t` less the store's id."""
        context = ctypes.cast(self._context, ctypes.POINTER(_ffi.wasmtime_context_t))
        item, found = _ffi.wasmtime_extern_t(), set()
        for number in range(1, instances + 1):
            instance = _ffi.wasmtime_instance_t(self._words[_INSTANCE], number)
            is_exported = _ffi.wasmtime_instance_export_get(
                context, instance, b"memory", len(b"memory"), item
            )
            if is_exported and bytes(item)[0] == _ffi.WASMTIME_EXTERN_MEMORY.value:
                found.add(bytes(item.of.memory)[_WORD.size :])
        return found
