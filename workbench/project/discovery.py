"""Asking live MCP servers for their tools. No tool is called."""

import logging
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
    upstreams = Upstreams(settings, lambda name: None)
    entries: list[Entry] = []
    failures = []
    try:
        for forward in forwards:
            try:
                found = await upstreams.discover(forward)
            except UpstreamError as error:
                cause = Redactor(credentials(forward)).text(error.detail)
                failures.append(f"The server '{forward.name or forward.location}' listed no tools: {cause}")
                if not forward.client_file:
                    raise Error(failures[-1]) from None
                continue
            entries += found.entries
            for failure in found.warnings:
                log.warning(
                    "The server '%s' lists its tools, but %s.", forward.name or forward.location, failure
                )
    finally:
        await upstreams.close()
    if len(failures) == len(forwards):
        raise Error("\n".join(failures))
    for failure in failures:
        log.warning("%s", failure)
    return Listing.of(entries)
