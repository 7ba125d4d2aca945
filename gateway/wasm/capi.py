"""The one module that goes below wasmtime-py's public classes, to the C API of the same library.

Those classes look types up on every call, and offer neither pooling nor calls that can be paused.
The layouts here are those of the pinned wasmtime. The tests hold them against its own ctypes
declarations, and hold whole runs against the public classes.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterable, Mapping
from ctypes import CFUNCTYPE, addressof, c_bool, c_char, c_size_t, c_uint64, c_void_p
from struct import Struct
from time import perf_counter
from typing import Any, NamedTuple

import wasmtime
from wasmtime import _ffi, component

MAX_INSTANCES = 128  # A Python action has about 40.
MAX_MEMORIES = 8
MAX_TABLES = 8
MAX_TABLE_ELEMENTS = 10_000
MAX_LIST_ITEMS = 65_536
MAX_LIST_BYTES = 4 << 20
_WARM_SLOTS = 16

# Giving up the GIL costs more than these calls do, so only running a guest gives it up.
_HOLDING_GIL = ctypes.PyDLL(str(_ffi.filename))


def _bind(name: str, arity: int, result: Any = c_void_p, library: ctypes.CDLL = _HOLDING_GIL) -> Any:
    """Every parameter that we pass is a pointer or an integer that fits a register."""
    function = library[f"wasmtime_{name}"]
    function.argtypes = [c_void_p] * arity
    function.restype = result
    return function


_store_new = _bind("store_new", 3)
_store_context = _bind("store_context", 1)
_store_limiter = _bind("store_limiter", 6, None)
_store_delete = _bind("store_delete", 1, None)
_set_fuel = _bind("context_set_fuel", 2)
_get_fuel = _bind("context_get_fuel", 2)
_pause_on_fuel = _bind("context_fuel_async_yield_interval", 2)
_set_epoch_deadline = _bind("context_set_epoch_deadline", 2, None)
_pause_on_epoch = _bind("context_epoch_deadline_async_yield_and_update", 2)
_instantiate = _bind("component_linker_instantiate_async", 5)
_get_func = _bind("component_instance_get_func", 4, c_bool)
_call = _bind("component_func_call_async", 7)
_poll = _bind("call_future_poll", 1, c_bool, _ffi.dll)
_future_delete = _bind("call_future_delete", 1, None)
_add_func = _bind("component_linker_instance_add_func_async", 6)
_val_clone = _bind("component_val_clone", 2, None)
_error_new = _bind("error_new", 1)
_memory_data = _bind("memory_data", 2)
_memory_size = _bind("memory_data_size", 2, c_size_t)
_resource_to_host = _bind("component_resource_any_to_host", 3)
_resource_rep = _bind("component_resource_host_rep", 1, ctypes.c_uint32)
_resource_new = _bind("component_resource_host_new", 3)
_resource_to_any = _bind("component_resource_host_to_any", 3)
_add_resource = _bind("component_linker_instance_add_resource", 7)
_resource_delete = _bind("component_resource_host_delete", 1, None)


def _address(managed: Any) -> int:
    return addressof(managed.ptr().contents)


def _consume_error(error: int) -> str:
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


# Values. A `wasmtime_component_val_t` is a kind and a union of three words.

Value = tuple[bytes, object]
"""That struct, and whatever must stay alive for its pointers to hold."""

BOOL, U8, U32, S64, U64 = 0, 2, 6, 7, 8
STRING, LIST, RECORD, TUPLE, VARIANT, OPTION, RESULT, RESOURCE = 12, 13, 14, 15, 16, 18, 19, 21
VAL = Struct("B7xQQ8x")
NAME = Struct("QQ")
_WORD = Struct("Q")
_pack = VAL.pack
_CONTENT = bytes.__basicsize__ - 1  # CPython keeps the content of `bytes` inside the object.
_utf8_of = ctypes.PYFUNCTYPE(c_size_t, ctypes.py_object)(("PyUnicode_AsUTF8", ctypes.pythonapi))
_WORTH_A_CALL = 16_384
_PROCESS = memoryview((c_char * (1 << 62)).from_address(0)).cast("B")  # Indexed by address.

NONE: Value = (_pack(OPTION, 0, 0), None)
UNIT_OK: Value = (_pack(RESULT, True, 0), None)


def scalar(kind: int, number: int) -> Value:
    return _pack(kind, number, 0), None


def s64(number: int) -> Value:
    return scalar(S64, number % (1 << 64))


def guest_bytes(text: str) -> bytes:
    """A lone surrogate, which a guest's string cannot hold, becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def string(text: str) -> Value:
    if len(text) > _WORTH_A_CALL and text.isascii():  # CPython holds it as UTF-8 already.
        return _pack(STRING, len(text), _utf8_of(text)), text
    data = guest_bytes(text)
    return _pack(STRING, len(data), id(data) + _CONTENT), data


def some(value: Value) -> Value:
    return _pack(OPTION, id(value[0]) + _CONTENT, 0), value


def optional_string(text: str | None) -> Value:
    return NONE if text is None else some(string(text))


def result(is_ok: bool, value: Value) -> Value:
    return _pack(RESULT, is_ok, id(value[0]) + _CONTENT), value


def variant(case: str) -> Value:
    """A case that has no payload."""
    name = case.encode()
    return _pack(VARIANT, len(name), id(name) + _CONTENT), name


def sequence(items: list[Value], kind: int = LIST) -> Value:
    data = b"".join([item[0] for item in items])
    return _pack(kind, len(items), id(data) + _CONTENT), (data, items)


def string_pairs(pairs: Mapping[str, str]) -> Value:
    """A `list<tuple<string, string>>`."""
    items = []
    kept: list[object] = []
    for key, value in pairs.items():
        first, second = string(key), string(value)
        both = first[0] + second[0]
        items.append(_pack(TUPLE, 2, id(both) + _CONTENT))
        kept += both, first[1], second[1]
    data = b"".join(items)
    return _pack(LIST, len(items), id(data) + _CONTENT), (data, kept)


def record_type(*fields: str) -> Callable[..., Value]:
    """A constructor that takes the value of each field, in order."""
    names = [field.encode() for field in fields]
    labels = [NAME.pack(len(name), id(name) + _CONTENT) for name in names]
    template = b"".join(label.replace(b"%", b"%%") + b"%b" for label in labels)

    def record(*values: Value) -> Value:
        data = template % tuple([value[0] for value in values])
        return _pack(RECORD, len(names), id(data) + _CONTENT), (data, values, names)

    return record


class Trap(Exception):
    """Raised by a host function to stop the guest, with the reason for its author."""


class Handle(NamedTuple):
    """Returned by a host function to give the guest a new resource of this type."""

    type: int
    rep: int = 0
    """What a host function gets when the guest passes the resource back."""


def _lift(context: int, address: int, max_bytes: int) -> Any:
    kind, size, data = VAL.unpack_from(_PROCESS, address)
    if kind == STRING:
        # The text is valid, so all that can be ignored is a character that the limit cuts in two.
        return str(_PROCESS[data : data + min(size, max_bytes)], "utf-8", "ignore")
    if kind == LIST:
        most_bytes = max(MAX_LIST_BYTES, max_bytes)
        if size > (most_items := MAX_LIST_ITEMS * (most_bytes // MAX_LIST_BYTES)):
            raise Trap(f"The action passed a list of {size:,} items; the limit is {most_items:,}.")
        end = data + size * VAL.size
        if size and _PROCESS[data] == U8:
            return bytes(_PROCESS[data + 8 : end : VAL.size])
        if size and _PROCESS[data] == STRING and sum(_PROCESS[data:end].cast("Q")[1::4]) > most_bytes:
            raise Trap(f"The action passed a list with more than {most_bytes >> 20} MiB of text.")
        return [_lift(context, item, max_bytes) for item in range(data, end, VAL.size)]
    if kind == U64:
        return size
    if kind == RESOURCE:
        return _lift_handle(context, size)
    return None  # No host function of ours reads any other kind.


def _lift_handle(context: int, handle: int) -> int:
    resource = c_void_p()
    if error := _resource_to_host(context, handle, addressof(resource)):
        raise Trap(_consume_error(error))
    rep: int = _resource_rep(resource)
    _resource_delete(resource)
    return rep


def _lower_handle(context: int, handle: Handle, address: int) -> None:
    resource = _resource_new(True, handle.rep, handle.type)
    _PROCESS[address : address + VAL.size] = _pack(RESOURCE, 0, 0)
    error = _resource_to_any(context, resource, address + 8)
    _resource_delete(resource)
    if error:
        _PROCESS[address] = BOOL
        raise Trap(_consume_error(error))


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
        _CONTINUATION.pack_into(_PROCESS, then, _CONTINUE, context, 0)
        invocation = _running[context]
        try:
            if not count:
                value = call(invocation.host)
            elif count == 1:
                value = call(invocation.host, _lift(context, args, max_bytes))
            else:
                places = range(args, args + count * VAL.size, VAL.size)
                value = call(invocation.host, *[_lift(context, place, max_bytes) for place in places])
            if wanted and value is not None:
                if isinstance(value, Handle):
                    _lower_handle(context, value, results)
                else:
                    _val_clone(value[0], results)
            if perf_counter() >= invocation._pause_at:  # A host call takes time, and almost no fuel.
                _WORD.pack_into(_PROCESS, then, _MAY_CONTINUE)
        except BaseException as exception:  # Nothing may unwind into wasmtime.
            invocation.exception = exception
            _WORD.pack_into(_PROCESS, error, _error_new(b"stopped by the host"))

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
        self._engine = _address(engine)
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
            error = _add_resource(_address(instance), label, len(label), _address(kind), _drop_nothing, 0, 0)
    else:
        error = _add_func(_address(instance), label, len(label), _callback(item), 0, 0)
    if error:
        raise wasmtime.WasmtimeError(_consume_error(error))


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
                self.error = _consume_error(error)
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
