"""Reading and writing one file of recordings/, which a large suite does a hundred thousand times."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gateway.files import write_edited
from gateway.model import jsontext
from workbench.versioned import read_versioned

VERSION = 1

_BINARY = getattr(os, "O_BINARY", 0)
_USUAL_BYTES = 1 << 16


class _File(msgspec.Struct):
    version: int
    replies: msgspec.Raw


_skim = msgspec.json.Decoder(_File).decode


def read_replies(path: str) -> Any:
    """Raises as `read_versioned` does. Most of a file is its request, which only people read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | _BINARY)
    except FileNotFoundError:
        return {}
    try:
        content = os.read(descriptor, _USUAL_BYTES)
    finally:
        os.close(descriptor)
    try:
        file = _skim(content)
        if file.version == VERSION and len(content) < _USUAL_BYTES and content.count(b'"replies"') == 1:
            return jsontext.loads(bytes(file.replies))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        if not content.strip(b"\0"):  # What a loss of power can leave of a new file.
            return {}
    return read_versioned(path, VERSION)["replies"]


def rewrite(path: str, data: dict[str, Any]) -> None:
    """What the file held must survive a loss of power, so this waits for the disk."""
    write_edited(Path(path), _content(data).decode())


def create(path: str, data: dict[str, Any], scratch: str) -> None:
    """The file appears whole, and outlives this process. Waiting for the disk would cost more than a case."""
    temporary = f"{scratch}{os.sep}{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:  # noqa: PTH123 - making a Path costs a third of the writing.
            file.write(_content(data))
        os.replace(temporary, path)  # noqa: PTH105
    except OSError:  # The folder is not there yet, or it lies on another disk.
        with suppress(OSError):
            Path(temporary).unlink()
        rewrite(path, data)


def _content(data: dict[str, Any]) -> bytes:
    whole = {"version": VERSION, **data}
    try:
        return msgspec.json.format(jsontext.encode(whole), indent=2) + b"\n"
    except msgspec.DecodeError:  # A lone surrogate.
        return f"{jsontext.indented(whole)}\n".encode(errors="backslashreplace")
