"""Components that differ only in the core module that holds their memory, and so share their native code.

Such a component begins with MARKER, a module type, and a module of that type. Any host can run it as it
is. We compile the module apart, and hand it to the rest as an import. The import takes the module's own
index, and the linker checks its type, so what runs is the same.
"""

from gateway.wasm.binary import (
    CORE_MODULE,
    CORE_TYPE,
    CUSTOM,
    HEADER_BYTES,
    IMPORT,
    Section,
    read_sections,
    sized,
    with_sections,
)

NAME = "workbench-memory-module"
MARKER = Section(CUSTOM, sized(NAME.encode()))

_PREFIX = with_sections(b"", [MARKER])
# (import "NAME" (core module (type 0)))
_IMPORT = Section(IMPORT, b"\x01\x00" + sized(NAME.encode()) + b"\x00\x11\x00")


def split(binary: bytes) -> tuple[bytes, bytes | None]:
    """The component that imports the module as NAME, and the module. Any other is returned whole."""
    if binary.startswith(_PREFIX, HEADER_BYTES):
        try:
            _, kind, module, *rest = read_sections(binary)
        except ValueError:  # Wasmtime will say what is wrong with it.
            return binary, None
        if (kind.id, module.id) == (CORE_TYPE, CORE_MODULE):
            return with_sections(binary, [kind, _IMPORT, *rest]), module.content
    return binary, None
