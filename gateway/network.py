"""Which way to a host, and room for many connections."""

import os
import sys
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

_MOST_FILES = (65_536, 10_240)
"""The second is what macOS allows, though it reports no hard limit."""
_EXPECTED_FILES = 8192


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def proxy_for(url: str) -> str | None:
    """The HTTP proxy that the environment names. Loopback never goes through one."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    host = parts.hostname or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(parts.scheme)


def make_room_for_connections() -> None:
    """Call before starting threads. A call holds up to three, and the usual limit is 1,024 open files."""
    if sys.platform == "win32":
        return
    import fcntl
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for most in _MOST_FILES:
        if 0 < soft < (wanted := most if hard == resource.RLIM_INFINITY else min(most, hard)):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    # Once there are threads, Linux stalls the process for some 10 ms each time that its file table doubles.
    with suppress(OSError), open(os.devnull) as anything:  # noqa: PTH123
        os.close(fcntl.fcntl(anything, fcntl.F_DUPFD_CLOEXEC, min(soft, _EXPECTED_FILES) - 1))
