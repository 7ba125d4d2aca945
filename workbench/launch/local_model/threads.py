"""How many threads a model computes with.

They wait for one another by spinning, many times for each token. So when one has to share its core, all the
others stall, and the model is many times slower than it would be with fewer.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def default_threads() -> int:
    load = psutil.cpu_percent(interval=0.3, percpu=True)
    allowed = set(range(len(load)))
    if sys.platform == "linux":
        allowed = os.sched_getaffinity(0)
    return threads_for([percent for cpu, percent in enumerate(load) if cpu in allowed], _quota())


def threads_for(load: list[float], quota: float | None) -> int:
    """Half of the processors, which leaves room for a second model or a build, and only idle ones."""
    idle = round(sum(100 - percent for percent in load) / 100)
    return max(1, min(len(load) // 2, idle, int(quota) if quota else idle))


def _quota() -> float | None:
    """The processors' worth of time that a container is allowed."""
    with suppress(OSError, ValueError):
        allowed, period = _QUOTA.read_text().split()
        return int(allowed) / int(period)
    return None
