"""Runs a command for as long as our standard input stays open, so that it ends even with a killed kernel."""

import os
import subprocess
import sys
import threading

_PATIENCE_SECONDS = 5


def _stop_at_end_of_input(child: "subprocess.Popen[bytes]") -> None:
    os.read(0, 1)
    child.terminate()
    try:
        child.wait(_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()


if __name__ == "__main__":
    started = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_stop_at_end_of_input, args=(started,), daemon=True).start()
    sys.exit(started.wait())
