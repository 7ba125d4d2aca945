"""Ending a server together with all that it has started, even after the gateway was killed.

Each server leads a session of its own, which its descendants stay in when their parents end. One process
of this module is told of the sessions through a pipe, and ends those that are left when the pipe closes.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psutil import Process

GRACE_SECONDS = 2.0
POLL_SECONDS = 0.02

OWN_SESSION: dict[str, Any] = {"start_new_session": True}
"""For `Popen`. Ctrl-C and a cell's interrupt then reach us alone, and we decide when the process ends."""
if sys.platform == "win32":
    OWN_SESSION = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

_leaders: set[int] = set()
_pipe: IO[bytes] | None = None
_lock = threading.Lock()


def family(leaders: Collection[int], known: Iterable["Process"] = ()) -> set["Process"]:
    """The running processes of these sessions and of `known`, with descendants that have left the session."""
    import psutil

    found = set(known)
    for pid in leaders if sys.platform == "win32" else psutil.pids():
        with suppress(OSError, psutil.Error):
            if sys.platform == "win32" or os.getsid(pid) in leaders:
                found.add(psutil.Process(pid))
    pids = {process.pid for process in found}
    for process in list(found):
        with suppress(psutil.Error):
            if process.ppid() not in pids:
                found.update(process.children(recursive=True))
    return set(filter(is_running, found))


def is_running(process: "Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def end(leaders: Collection[int], known: Iterable["Process"] = (), grace: float = GRACE_SECONDS) -> None:
    """Asks them to stop, and then kills them. It blocks."""
    import psutil

    for stop in (psutil.Process.terminate, psutil.Process.kill):
        if not (known := family(leaders, known)):
            return
        for process in known:
            with suppress(psutil.Error):
                stop(process)
        deadline = time.monotonic() + grace
        while any(map(is_running, known)) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)


def watch(leader: int) -> None:
    with _lock:
        _leaders.add(leader)
        _tell()


def forget(leader: int) -> None:
    with _lock:
        _leaders.discard(leader)
        _tell()


def _tell() -> None:
    global _pipe
    for _ in range(0 if sys.platform == "win32" else 2):  # Again if somebody has ended the reaper.
        try:
            _pipe = _pipe or _start()
            _pipe.write(" ".join(map(str, _leaders)).encode() + b"\n")
            return
        except OSError:
            _pipe = None


def _start() -> IO[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdin
    return process.stdin


def _main() -> None:
    # It must outlive whoever kills the gateway with its descendants.
    if sys.platform != "win32" and os.fork():
        os._exit(0)
    leaders = set[int]()
    for line in sys.stdin:
        leaders = set(map(int, line.split()))
    if leaders:
        end(leaders)


if __name__ == "__main__":
    _main()
