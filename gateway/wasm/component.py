"""Loading an action: from bytes to a compiled, checked and linked component."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from wasmtime import Module, WasmtimeError, wat2wasm
from wasmtime.component import Component as Compiled

import gateway.wasm.extensions as extensions
import gateway.wasm.host as host
import gateway.wasm.memory_module as memory_module
import gateway.wasm.native as native
import gateway.wasm.wasi as wasi
from gateway.model.action import ActionInput, ActionRun, ProcessorLimits
from gateway.model.errors import Error
from gateway.model.world import FixedWorld
from gateway.wasm.engine import engine, keep_ticking
from gateway.wasm.interface_check import EXPORT, EXTENSIONS, Surface, is_wasi, mismatches, surface_of
from gateway.wasm.invocation import HostFunction, LinkedComponent
from gateway.wasm.values import Handle

MAX_COMPONENT_BYTES = 256 << 20

_MAGIC = b"\0asm"
_CORE_MODULE = _MAGIC + b"\1\0\0\0"
_BUILD_HINT = "Make an action with `workbench build SOURCE -o FILE.wasm`."


class ComponentError(Error):
    """Bytes that cannot run as an action. The caller knows which file they came from."""


@dataclass(frozen=True, slots=True)
class Component:
    sha256: str
    wasm: bytes = field(repr=False)
    program: LinkedComponent = field(repr=False, compare=False)
    extensions: frozenset[str]
    """The `workbench:evaluator` interfaces that it imports, by their full names. Wanaku has none of them."""
    source: str | None = field(default=None, repr=False)

    @property
    def reads_earlier_calls(self) -> bool:
        return f"{EXTENSIONS}calls" in self.extensions

    @property
    def core_instances(self) -> int | None:
        """None if it cannot start. Wanaku runs no component that has more than 32."""
        return self.program.core_instances

    def with_source(self, source: str, extensions: Iterable[str] = ()) -> "Component":
        """A preview of `source`, whose build would import these extensions."""
        return replace(self, source=source, extensions=frozenset(extensions))


@dataclass(frozen=True, slots=True)
class ComponentInfo:
    sha256: str
    size: int
    imports: dict[str, tuple[str, ...]]
    """The functions that it needs, by interface."""
    exports: tuple[str, ...]
    problems: tuple[str, ...]
    """Why it cannot run as an action; empty if it can."""
    extensions: tuple[str, ...]
    """The imports that keep it from loading in Wanaku."""


@lru_cache(maxsize=16)
def load_component(wasm: bytes, *, previews: bool = False) -> Component:
    """Takes the binary or the text format. Blocks while compiling, the first time on a machine.

    `previews` admits a component that asks the host for its source; see `Component.with_source`.
    """
    compiled, modules = _compile(wasm)
    surface = _surface(compiled, modules)
    if problems := list(mismatches(surface, previews=previews)):
        raise ComponentError(
            f"This component does not fit the evaluator-action world in evaluator.wit. {' '.join(problems)}"
        )
    imports = {interface: _provide(interface, items) for interface, items in surface.interfaces.items()}
    program = LinkedComponent(engine(), compiled, imports, EXPORT, modules.items())
    keep_ticking()
    program.find_memories(empty_host(), 1 << 32, ProcessorLimits().fuel)
    return Component(hashlib.sha256(wasm).hexdigest(), wasm, program, surface.extensions)


def empty_host(engine_result: str = "") -> host.Host:
    """For a run that judges no request."""
    nothing = ActionInput("", "", None, {}, engine_result, None, FixedWorld(), lambda _: None)
    return host.Host(nothing, ActionRun(ProcessorLimits()), "")


def inspect_component(wasm: bytes) -> ComponentInfo:
    """Describe any bytes at all; what is wrong with them is in `problems`."""
    try:
        surface = _surface(*_compile(wasm))
        problems = tuple(mismatches(surface, previews=False))
    except ComponentError as error:
        surface, problems = Surface({}, {}, {}), (str(error),)
    imports = {interface: tuple(items) for interface, items in surface.interfaces.items()}
    imports |= dict.fromkeys(surface.loose, ())
    return ComponentInfo(
        hashlib.sha256(wasm).hexdigest(),
        len(wasm),
        imports,
        tuple(surface.exports),
        problems,
        tuple(sorted(surface.extensions)),
    )


def _provide(interface: str, items: Mapping[str, str]) -> Mapping[str, HostFunction | Handle]:
    if is_wasi(interface):
        return wasi.provide(interface, items)
    return (extensions.provide if interface.startswith(EXTENSIONS) else host.provide)(interface, items)


def _compile(wasm: bytes) -> tuple[Compiled, dict[str, Module]]:
    """The component, and any module of its own that it must be given back, by the name of the import."""
    if len(wasm) > MAX_COMPONENT_BYTES:
        raise ComponentError(
            f"This file is larger than the {MAX_COMPONENT_BYTES >> 20} MiB allowed for an action."
        )
    binary = wasm if wasm.startswith(_MAGIC) else assemble(wasm)
    if binary.startswith(_CORE_MODULE):
        raise ComponentError(f"This is a core WebAssembly module, not a component. {_BUILD_HINT}")
    rest, module = memory_module.split(binary)
    try:
        modules = {} if module is None else {memory_module.NAME: native.compiled_module(module)}
        return native.compiled(rest), modules
    except WasmtimeError as error:
        raise ComponentError(
            f"This component is damaged or invalid: {cause_of(error)}. Build it again."
        ) from None


def _surface(compiled: Compiled, modules: Mapping[str, Module]) -> Surface:
    try:
        surface = surface_of(compiled)
    except TypeError as error:
        raise ComponentError(f"This component uses a type that no action needs ({error}).") from None
    return replace(surface, loose={name: kind for name, kind in surface.loose.items() if name not in modules})


def assemble(text: bytes) -> bytes:
    """From the text format to the binary one."""
    text = text.removeprefix(b"\xef\xbb\xbf")
    if text.startswith(b"version https://git-lfs"):
        raise ComponentError("This is a Git LFS pointer, not the component itself. Run `git lfs pull`.")
    if not text.lstrip().startswith((b"(", b";;")):
        what = "is not WebAssembly" if text.strip() else "is empty"
        raise ComponentError(f"This file {what}. {_BUILD_HINT}")
    try:
        return bytes(wat2wasm(text))
    except WasmtimeError as error:
        message, _, rest = str(error).partition("\n")
        place = rest.partition("\n")[0].partition("<anon>:")[2]
        where = f" at {place}" if place else ""
        raise ComponentError(f"This WebAssembly text is invalid{where}: {message[:200]}.") from None


def cause_of(error: WasmtimeError | str) -> str:
    return str(error).strip().splitlines()[-1].strip()[:300]
