"""Saving QuickJS's memory into a component, laid out as gateway/wasm/memory_module.py describes.

Only memory is saved. Between calls, the engine's tables and globals are as jco left them.
"""

import re
from pathlib import Path

from gateway.wasm import assemble
from gateway.wasm.binary import (
    ALIAS,
    COMPONENT,
    CORE_MODULE,
    Section,
    number,
    read_sections,
    sized,
    with_sections,
)
from gateway.wasm.memory_module import MARKER

_MODULE_TYPE = Path(__file__).with_name("memory_module.wat")
_MEMORY, _DATA, _DATA_COUNT = 5, 11, 12  # The ids of a core module's sections.
_PAGE_BYTES = 1 << 16
_SHORTEST_GAP = 16
_MOST_SEGMENTS = 50_000  # Engines refuse a module that has over 100,000.


def with_memory_module_first(component: bytes) -> bytes:
    """From what jco made, where that module is the first of a nested component."""
    rest, module = _take_first_module(component, 0)
    [kind] = read_sections(assemble(_MODULE_TYPE.read_bytes()))
    return with_sections(component, [MARKER, kind, module, *read_sections(rest)])


def with_memory(component: bytes, memory: bytes) -> bytes:
    """A component whose memory module is first, changed to start from this memory."""
    marker, kind, module, *rest = read_sections(component)
    segments = _segments(memory)
    contents = {
        _MEMORY: b"\x01\x00" + number(len(memory) // _PAGE_BYTES),  # One memory, with no maximum.
        _DATA: number(len(segments)) + b"".join(segments),
        _DATA_COUNT: number(len(segments)),
    }
    sections = [Section(id, contents.get(id, content)) for id, content in read_sections(module.content)]
    filled = Section(CORE_MODULE, with_sections(module.content, sections))
    return with_sections(component, [marker, kind, filled, *rest])


def _take_first_module(component: bytes, depth: int) -> tuple[bytes, Section]:
    sections = list(read_sections(component))
    at, first = next((at, each) for at, each in enumerate(sections) if each.id in (CORE_MODULE, COMPONENT))
    if first.id == COMPONENT:
        inner, module = _take_first_module(first.content, depth + 1)
        sections[at] = Section(COMPONENT, inner)
    else:  # (alias outer DEPTH 0 (core module))
        module, sections[at] = first, Section(ALIAS, b"\x01\x00\x11\x02" + number(depth) + b"\x00")
    return with_sections(component, sections), module


def _segments(memory: bytes) -> list[bytes]:
    """All but the long runs of zeros, each as (data (i32.const START) "...")."""
    zeros = bytes(max(_SHORTEST_GAP, len(memory) // _MOST_SEGMENTS))
    segments, end, not_zero = [], 0, re.compile(rb"[^\0]")
    while found := not_zero.search(memory, end):
        start = found.start()
        if (end := memory.find(zeros, start)) < 0:
            end = len(memory)
        segments.append(b"\x00\x41" + number(start) + b"\x0b" + sized(memory[start:end]))
    return segments
