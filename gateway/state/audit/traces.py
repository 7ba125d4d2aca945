"""Sealing a call's trace, so that what it shares with earlier ones is stored once.

A long trace is cut where a message starts, and the message alone decides whether it ends a piece. So a
conversation gives the same pieces wherever it stands in a prompt, and however much has been added to it.
"""

import hmac
import re
import secrets
import zlib
from collections.abc import Iterator, Mapping

import msgspec

from gateway.state.audit.store import SealedTrace
from gateway.state.sealing import Seal

_MESSAGE_STARTS = (re.compile(rb'"role\\*":'), re.compile(rb"\\n\["))
"""In JSON, in JSON that is held as text, and in a prompt."""
_LARGEST_WHOLE = 8192
_USUAL_PIECE = 4096
_SMALLEST_PIECE = 512

_Layout = list[bytes | tuple[str]]
"""Text, and the keys of the pieces between it."""


class TraceSealer:
    def __init__(self, seal: Seal) -> None:
        self._seal = seal
        self._secret = secrets.token_bytes(32)
        """With it, a piece's key does not let anyone test a guess at its content."""

    def close(self, event_id: str, shelf: str, content: bytes) -> SealedTrace:
        layout: _Layout = []
        pieces = {}
        secret = self._secret + shelf.encode()  # Shelves share nothing, since each is weighed apart.
        for part in _cut(content):
            if len(content) <= _LARGEST_WHOLE or len(part) < _SMALLEST_PIECE:
                layout.append(part)
                continue
            layout.append((key := hmac.digest(secret, part, "sha256")[:12].hex(),))
            if key not in pieces:
                pieces[key] = self._seal.close(part)
        sealed = self._seal.close(zlib.compress(msgspec.msgpack.encode(layout), 1))
        return SealedTrace(event_id, shelf, sealed, pieces, len(content))

    def open(self, content: bytes, pieces: Mapping[str, bytes]) -> bytes:
        """Raises ValueError."""
        layout = msgspec.msgpack.decode(zlib.decompress(self._seal.open(content)), type=_Layout)
        return b"".join(
            part if isinstance(part, bytes) else self._seal.open(pieces.get(part[0], b"")) for part in layout
        )


def _cut(content: bytes) -> Iterator[bytes]:
    start = previous = 0
    if len(content) > _LARGEST_WHOLE:
        view = memoryview(content)
        for end in sorted(match.start() for each in _MESSAGE_STARTS for match in each.finditer(content)):
            if zlib.crc32(view[previous:end]) % _USUAL_PIECE < end - previous:
                yield content[start:end]
                start = end
            previous = end
    yield content[start:]
