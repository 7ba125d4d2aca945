"""Which way to a host, and room for many connections."""

import asyncio
import os
import sys
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

BAD_PROXY = (
    "the proxy's address in HTTPS_PROXY or HTTP_PROXY must be a URL that starts with http:// or https://"
)

PORTS = {"http": 80, "https": 443}
_MOST_FILES = (65_536, 10_240)
"""The second is what macOS allows, though it reports no hard limit."""
_EXPECTED_FILES = 8192


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL. Every client of ours asks here."""
    from urllib.request import getproxies, getproxies_environment, proxy_bypass

    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").rstrip("."), parts.port or PORTS.get(parts.scheme)
    except ValueError:
        return None
    # A proxy cannot reach this machine's loopback, and would see the credentials.
    if is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost"):
        return None
    proxies, variables = getproxies(), getproxies_environment()
    proxy = proxies.get(parts.scheme, "").strip()
    if not proxy and not proxies.get("all", "").lower().startswith("socks"):
        proxy = proxies.get("all", "").strip()
    if not proxy or any(_covers(entry, host, port) for entry in _entries(variables.get("no", ""))):
        return None
    if not variables and proxy_bypass(host):  # The settings of macOS or Windows.
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _entries(no_proxy: str) -> list[str]:
    return no_proxy.lower().replace(",", " ").replace(";", " ").split()


def _covers(entry: str, host: str, port: int | None) -> bool:
    """urllib and aiohttp read no ranges, httpx takes a range for one address, and requests none of IPv6."""
    if "://" in entry:
        entry = entry.partition("://")[2].rstrip("/")
    name, colon, number = entry.rpartition(":")
    if colon and number.isdecimal() and (":" not in name or "]" in name):
        if number != str(port):
            return False
        entry = name
    entry = entry.replace("[", "").replace("]", "")
    if entry == "*":
        return True
    with suppress(ValueError):
        address = ip_address(host)
        with suppress(ValueError):
            return address in ip_network(entry, strict=False)
        return False
    domain = entry.removeprefix("*").strip(".")
    return host == domain or host.endswith(f".{domain}")


def connect_options(host: str) -> dict[str, Any]:
    """For the running loop's `create_connection`: when to try a name's next address beside its first.

    Windows tries ::1 first for `localhost`, and takes two seconds to find that nothing listens there.
    """
    can_race = isinstance(asyncio.get_running_loop(), asyncio.BaseEventLoop)  # uvloop cannot.
    return {"happy_eyeballs_delay": 0.02} if can_race and host == "localhost" else {}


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
