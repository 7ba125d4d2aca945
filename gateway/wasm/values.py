"""Component values as wasmtime's C API lays them out, on their way to a guest and back."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import addressof, c_size_t, c_void_p
from struct import Struct
from typing import Any, NamedTuple

from gateway.wasm.capi import PROCESS, bind, consume_error

MAX_LIST_ITEMS = 65_536
MAX_LIST_BYTES = 4 << 20

_resource_to_host = bind("component_resource_any_to_host", 3)
_resource_rep = bind("component_resource_host_rep", 1, ctypes.c_uint32)
_resource_new = bind("component_resource_host_new", 3)
_resource_to_any = bind("component_resource_host_to_any", 3)
_resource_delete = bind("component_resource_host_delete", 1, None)

Value = tuple[bytes, object]
"""A `wasmtime_component_val_t` (a kind and a union of three words), and whatever its pointers need alive."""

BOOL, U8, U32, S64, U64 = 0, 2, 6, 7, 8
STRING, LIST, RECORD, TUPLE, VARIANT, OPTION, RESULT, RESOURCE = 12, 13, 14, 15, 16, 18, 19, 21
VAL = Struct("B7xQQ8x")
NAME = Struct("QQ")
_pack = VAL.pack
_CONTENT = bytes.__basicsize__ - 1  # CPython keeps the content of `bytes` inside the object.
_utf8_of = ctypes.PYFUNCTYPE(c_size_t, ctypes.py_object)(("PyUnicode_AsUTF8", ctypes.pythonapi))
_WORTH_A_CALL = 16_384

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


def lift(context: int, address: int, max_bytes: int) -> Any:
    kind, size, data = VAL.unpack_from(PROCESS, address)
    if kind == STRING:
        # The text is valid, so all that can be ignored is a character that the limit cuts in two.
        return str(PROCESS[data : data + min(size, max_bytes)], "utf-8", "ignore")
    if kind == LIST:
        most_bytes = max(MAX_LIST_BYTES, max_bytes)
        if size > (most_items := MAX_LIST_ITEMS * (most_bytes // MAX_LIST_BYTES)):
            raise Trap(f"The action passed a list of {size:,} items; the limit is {most_items:,}.")
        end = data + size * VAL.size
        if size and PROCESS[data] == U8:
            return bytes(PROCESS[data + 8 : end : VAL.size])
        if size and PROCESS[data] == STRING and sum(PROCESS[data:end].cast("Q")[1::4]) > most_bytes:
            raise Trap(f"The action passed a list with more than {most_bytes >> 20} MiB of text.")
        return [lift(context, item, max_bytes) for item in range(data, end, VAL.size)]
    if kind == U64:
        return size
    if kind == RESOURCE:
        return _lift_handle(context, size)
    return None  # No host function of ours reads any other kind.


def _lift_handle(context: int, handle: int) -> int:
    resource = c_void_p()
    if error := _resource_to_host(context, handle, addressof(resource)):
        raise Trap(consume_error(error))
    rep: int = _resource_rep(resource)
    _resource_delete(resource)
    return rep


def lower_handle(context: int, handle: Handle, address: int) -> None:
    resource = _resource_new(True, handle.rep, handle.type)
    PROCESS[address : address + VAL.size] = _pack(RESOURCE, 0, 0)
    error = _resource_to_any(context, resource, address + 8)
    _resource_delete(resource)
    if error:
        PROCESS[address] = BOOL
        raise Trap(consume_error(error))
