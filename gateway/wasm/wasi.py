"""WASI 0.2 for guests that import it: the request's time, randomness seeded by it, and output to the log.

Any import links. Calling one that is not here stops the guest, and says which it was.
"""

import zlib
from collections.abc import Callable, Mapping
from functools import cache
from random import Random

import gateway.wasm.values as values
from gateway.wasm.host import Host
from gateway.wasm.interface_check import RESOURCE
from gateway.wasm.invocation import HostFunction
from gateway.wasm.values import Handle, Trap, Value

MAX_RANDOM_BYTES = 65_536

_STDERR = 2
_datetime = values.record_type("seconds", "nanoseconds")
_EMPTY = values.sequence([])
_BYTES = [values.scalar(values.U8, byte) for byte in range(256)]

_Function = Callable[..., Value | Handle | None]


def _handle(resource: str, rep: int = 0) -> Handle:
    return Handle(zlib.crc32(resource.encode()), rep)


def _u64(number: int) -> Value:
    return values.scalar(values.U64, number)


def _always(value: Value | Handle) -> _Function:
    return lambda *_: value


def _refuse(reason: str) -> _Function:
    def refuse(*_: object) -> None:
        raise Trap(reason)

    return refuse


def _now(host: Host) -> Value:
    seconds, milliseconds = divmod(host.read_clock(), 1000)
    if seconds < 0:
        raise Trap("The request's time is before 1970, which an action's clock cannot show.")
    return _datetime(_u64(seconds), values.scalar(values.U32, milliseconds * 1_000_000))


def _generator(host: Host) -> Random:
    """Seeded by the time, so that draws differ between requests and a trace's time repeats them."""
    if host.random is None:
        host.random = Random(host.read_clock())
    return host.random


def _random_u64(host: Host) -> Value:
    return _u64(_generator(host).getrandbits(64))


def _random_bytes(host: Host, count: int) -> Value:
    if count > MAX_RANDOM_BYTES:
        raise Trap(f"The action asked for {count:,} random bytes; the limit is {MAX_RANDOM_BYTES:,}.")
    return values.sequence([_BYTES[byte] for byte in _generator(host).randbytes(count)])


def _write(host: Host, stream: int, data: bytes) -> Value:
    host.write("error" if stream == _STDERR else "info", bytes(data))
    return values.UNIT_OK


def _poll(_host: Host, pollables: list[int]) -> Value:
    """A guest can wait only on its output, which is always ready."""
    return values.sequence([values.scalar(values.U32, index) for index in range(len(pollables))])


_SLEEP = _refuse("The action tried to sleep or set a timer. An action cannot wait.")
_EXIT = _refuse("The action exited instead of returning.")
_CALLS: dict[str, dict[str, _Function]] = {
    "wasi:clocks/wall-clock": {
        "now": _now,
        "resolution": _always(_datetime(_u64(0), values.scalar(values.U32, 1_000_000))),
    },
    "wasi:clocks/monotonic-clock": {
        "now": _always(_u64(0)),
        "resolution": _always(_u64(1)),
        "subscribe-duration": _SLEEP,
        "subscribe-instant": _SLEEP,
    },
    "wasi:random/random": {"get-random-u64": _random_u64, "get-random-bytes": _random_bytes},
    "wasi:random/insecure": {
        "get-insecure-random-u64": _random_u64,
        "get-insecure-random-bytes": _random_bytes,
    },
    "wasi:random/insecure-seed": {
        "insecure-seed": _always(values.sequence([_u64(0), _u64(0)], values.TUPLE))
    },
    "wasi:cli/environment": {
        "get-environment": _always(_EMPTY),
        "get-arguments": _always(_EMPTY),
        "initial-cwd": _always(values.NONE),
    },
    "wasi:cli/exit": {"exit": _EXIT, "exit-with-code": _EXIT},
    "wasi:cli/stdin": {"get-stdin": _always(_handle("input-stream"))},
    "wasi:cli/stdout": {"get-stdout": _always(_handle("output-stream"))},
    "wasi:cli/stderr": {"get-stderr": _always(_handle("output-stream", _STDERR))},
    "wasi:cli/terminal-stdin": {"get-terminal-stdin": _always(values.NONE)},
    "wasi:cli/terminal-stdout": {"get-terminal-stdout": _always(values.NONE)},
    "wasi:cli/terminal-stderr": {"get-terminal-stderr": _always(values.NONE)},
    "wasi:filesystem/preopens": {"get-directories": _always(_EMPTY)},
    "wasi:io/poll": {
        "poll": _poll,
        "[method]pollable.ready": _always(values.scalar(values.BOOL, True)),
        "[method]pollable.block": lambda *_: None,
    },
    "wasi:io/streams": {
        "[method]input-stream.read": _always(values.result(False, values.variant("closed"))),
        "[method]input-stream.blocking-read": _always(values.result(False, values.variant("closed"))),
        "[method]input-stream.subscribe": _always(_handle("pollable")),
        "[method]output-stream.check-write": _always(values.result(True, _u64(4096))),
        "[method]output-stream.write": _write,
        "[method]output-stream.blocking-write-and-flush": _write,
        "[method]output-stream.flush": _always(values.UNIT_OK),
        "[method]output-stream.blocking-flush": _always(values.UNIT_OK),
        "[method]output-stream.subscribe": _always(_handle("pollable")),
    },
}


def provide(interface: str, items: Mapping[str, str]) -> dict[str, HostFunction | Handle]:
    unversioned = interface.partition("@")[0]
    return {
        name: _handle(signature.removeprefix(RESOURCE))
        if signature.startswith(RESOURCE)
        else _function(unversioned, name)
        for name, signature in items.items()
    }


@cache
def _function(interface: str, name: str) -> HostFunction:
    missing = f"The action called '{name}' in {interface}. An action has no files and no network."
    return HostFunction(_CALLS.get(interface, {}).get(name) or _refuse(missing))
