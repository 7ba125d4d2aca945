"""The libraries that a gateway needs, pinned to the versions that the gate was tested with."""

import re
from collections.abc import Iterable, Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gateway.config.settings import Settings
from gateway.model.errors import Error

PACKAGE = "evaluator-workbench"

# Valkey, OIDC and the rest are always here, since a flag or a reload can turn them on.
_GATEWAY = """
    aiohttp backports-zstd brotli cryptography filelock google-re2 httptools idna jiter jsonschema-rs msgspec
    opentelemetry-exporter-otlp-proto-http opentelemetry-sdk platformdirs prometheus-client psutil pydantic
    pyjwt python-dotenv pyyaml redis simplejson starlette truststore uvicorn uvloop wasmtime watchfiles yarl
"""
_COMMANDS = "click httpx jinja2 markupsafe"
_GIT_SERVER = {"workbench.launch.team", "mcp_server_git"}
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def needed(settings: Settings) -> list[Requirement]:
    """As this package declares them. `settings` must still say `{python}`, as the file does."""
    names = {*_GATEWAY.split(), *_COMMANDS.split()}
    for server in settings.servers.values():
        if server.command == "{python}":
            names |= {"mcp", "mcp-server-git"} if _GIT_SERVER.intersection(server.args) else {"mcp"}
    return [each for each in _requirements_of(PACKAGE) if canonicalize_name(each.name) in names]


def pinned(requirements: Iterable[Requirement]) -> list[str]:
    """Lines for these and all that they need, on this machine or on Linux."""
    markers: dict[str, set[str]] = {}
    seen: set[tuple[str, str]] = set()

    def visit(requirement: Requirement, asked_for: str) -> None:
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if marker and not any(marker.evaluate(place | {"extra": asked_for}) for place in ({}, _LINUX)):
            return
        markers.setdefault(name, set()).add("" if not marker or "extra" in str(marker) else str(marker))
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                for each in _requirements_of(name):
                    visit(each, extra)

    for requirement in requirements:
        visit(requirement, "")
    return [_line(name, markers[name]) for name in sorted(markers)]


def pin(name: str) -> str:
    try:
        # An index has no version with a local part, such as `+conda`.
        return f"{name}=={re.sub(r'[+].*', '', metadata.version(name))}"
    except metadata.PackageNotFoundError:
        raise Error(
            f"{name} is not installed here, so it cannot be pinned. Install the workbench again."
        ) from None


def _line(name: str, markers: set[str]) -> str:
    if "" in markers:
        return pin(name)
    marker = " or ".join(f"({each})" if len(markers) > 1 else each for each in sorted(markers))
    if next(iter(metadata.distributions(name=name)), None):
        return f"{pin(name)} ; {marker}"
    return f"{name} ; {marker}  # Not pinned, since the machine that made this export does not use it."


def _requirements_of(name: str) -> Iterator[Requirement]:
    found = next(iter(metadata.distributions(name=name)), None)
    return map(Requirement, (found and found.requires) or ())
