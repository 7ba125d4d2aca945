"""Asking live MCP servers for their tools. No tool is called."""

from typing import Any

from gateway.config import Config, Settings
from gateway.config.section import parse
from gateway.config.servers import ForwardDefinition
from gateway.mcp import UpstreamError, Upstreams
from gateway.model.errors import Error
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.service.declared import declared_forwards, http_forward


async def discover_tools(config: Config, settings: Settings, url: str | None = None) -> list[dict[str, Any]]:
    """From the server at `url`, or else from the project's own. They suit `project.catalog`."""
    if url:
        forwards = [http_forward(parse(ForwardDefinition, {"name": "server", "address": url}))]
    elif not (forwards := list(declared_forwards(config, settings).values())):
        raise Error("The project names no server. Give a URL, or add one to wanaku.yaml or workbench.toml.")
    upstreams = Upstreams(settings, lambda name: None)
    tools = []
    try:
        for forward in forwards:
            try:
                found = await upstreams.discover(forward)
            except UpstreamError as error:
                raise Error(f"{forward.location} listed no tools: {error}") from None
            place = {} if forward.namespace == DEFAULT_NAMESPACE else {"namespace": forward.namespace}
            labels = {"labels": forward.labels} if forward.labels else {}
            tools += [entry.definition | place | labels for entry in found.entries if entry.kind == "tool"]
    finally:
        await upstreams.close()
    return tools
