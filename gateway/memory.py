"""Keeping the first use of memory off the event loop.

The system maps a page when it is first written. In a virtual machine that can take 5 ms a megabyte,
many times what parsing the megabyte takes. Only glibc says enough about its heap to avoid that.
"""

import asyncio
import ctypes
import sys
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 32 * 2**20
"""A larger block is always mapped anew."""
_SPARE_BYTES = 2**20
"""For an object's header, and for what the caller allocates first."""


@cache
def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    if library is None or not hasattr(library, "gnu_get_libc_version"):
        return None
    library.malloc.argtypes, library.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    library.free.argtypes, library.free.restype = [ctypes.c_void_p], None
    return library


def keep_freed_memory() -> None:
    """glibc hands the copies of a large body back to the system, and each next call pays to map them again.

    These are the values that it settles on by itself once it has freed one block of 32 MiB.
    """
    if glibc := _glibc():
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)


async def map_ahead(size: int) -> None:
    """A thread writes to a block, which is then freed. So the caller's next block of this size is mapped."""
    size += _SPARE_BYTES
    if size >= _LARGEST_KEPT or not (glibc := _glibc()) or not (block := glibc.malloc(size)):
        return
    writing = asyncio.get_running_loop().run_in_executor(None, ctypes.memset, block, 0, size)
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        writing.add_done_callback(lambda _: glibc.free(block))
        raise
    glibc.free(block)  # Not in a callback, after which another task could take a part of it first.
