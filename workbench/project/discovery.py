"""Asking live MCP servers for their tools. No tool is called."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gateway.config import Config, Settings
from gateway.config.section import parse
from gateway.config.servers import ForwardDefinition
from gateway.config.tools_file import Listing
from gateway.mcp import Forward, UpstreamError, Upstreams
from gateway.model.catalog import Entry
from gateway.model.errors import Error
from gateway.redaction import Redactor
from gateway.service.declared import credentials, declared_forwards
from workbench.display import printable

log = logging.getLogger(__name__)


async def discover_tools(root: Path, config: Config, settings: Settings, url: str | None = None) -> Listing:
    """From the server at `url`, or else from the project's own. They suit `project.catalog`."""
    if url:
        nameless = Forward("", address=parse(ForwardDefinition, {"name": "server", "address": url}).address)
        named = replace(config, forwards=[each for each in config.forwards if each.address == url])
        servers = {name: each for name, each in settings.servers.items() if each.url == url}
        forwards = list(declared_forwards(named, Settings(servers=servers), root).values()) or [nameless]
    elif not (forwards := list(declared_forwards(config, settings, root).values())):
        raise Error("The project names no server. Give a URL, or add one to wanaku.yaml or workbench.toml.")
    entries: list[Entry] = []
    failures = []
    for forward in forwards:
        try:
            entries += await entries_of(forward, settings)
        except Error as error:
            failures.append(f"The server '{forward.name or forward.location}' listed no tools: {error}")
            if not forward.client_file:
                raise Error(failures[-1]) from None
    if len(failures) == len(forwards):
        raise Error("\n".join(failures))
    for failure in failures:
        log.warning("%s", failure)
    return Listing.of(entries)


async def entries_of(forward: Forward, settings: Settings) -> Sequence[Entry]:
    """Raises Error with the cause. No gateway has a log here, so that holds a process's last output."""
    exits: list[str] = []
    upstreams = Upstreams(settings, lambda name: None, exits.append)
    try:
        try:
            found = await upstreams.discover(forward)
        finally:
            await upstreams.close()  # Only then has all of the output been read.
    except UpstreamError as error:
        # A process is started once for each era of the protocol, and fails alike each time.
        cause = ". ".join([error.detail, *exits[-1:]])
        raise Error(printable(Redactor(credentials(forward)).text(cause))) from None
    for failure in found.warnings:
        log.warning("The server '%s' lists its tools, but %s.", forward.name or forward.location, failure)
    return found.entries
