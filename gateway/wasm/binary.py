"""The sections of a component or a core module in the binary format. What is inside one is left unread."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

HEADER_BYTES = 8
CUSTOM, CORE_MODULE, CORE_TYPE, COMPONENT, ALIAS, IMPORT = 0, 1, 3, 4, 6, 10
"""The ids of a component's sections."""

_LONGEST_NUMBER = 5


class Section(NamedTuple):
    id: int
    content: bytes


def read_sections(binary: bytes) -> Iterator[Section]:
    """Raises ValueError at one that is cut short."""
    at = HEADER_BYTES
    while at < len(binary):
        size, start = _read_number(binary, at + 1)
        if start + size > len(binary):
            raise ValueError("a section is cut short")
        yield Section(binary[at], binary[start : start + size])
        at = start + size


def with_sections(binary: bytes, sections: Iterable[Section]) -> bytes:
    """The header of `binary`, and then these."""
    return binary[:HEADER_BYTES] + b"".join(bytes([each.id]) + sized(each.content) for each in sections)


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


def number(value: int) -> bytes:
    """LEB128, with the sign bit clear, so that it reads the same as a signed and as an unsigned number."""
    encoded = bytearray()
    while value >= 0x40:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _read_number(binary: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(binary[at : at + _LONGEST_NUMBER]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ValueError("a section has no size")
