"""The official SDK's client, in either era, on a gateway of `mcp_gateway`."""

import asyncio
from contextlib import asynccontextmanager

from mcp import Client, types


def connect(gateway, era, upstream, **options):
    return Client(gateway.url(upstream), mode="legacy" if era == "legacy" else "auto", cache=None, **options)


@asynccontextmanager
async def watching(gateway, era, upstream, uris=()):
    """A client, and a function that waits for its next notification: a resource's URI, or "tools"."""
    heard = asyncio.Queue()

    async def handle(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            heard.put_nowait(str(message.params.uri))
        elif isinstance(message, types.ToolListChangedNotification) and not uris:
            heard.put_nowait("tools")

    held = set(gateway.app.held)
    async with connect(gateway, era, upstream, message_handler=handle if era == "legacy" else None) as client:
        if era == "legacy":
            for uri in uris:
                await client.subscribe_resource(uri)
            while not gateway.app.held - held:  # The SDK opens its stream in the background.
                await asyncio.sleep(0.01)
            yield client, heard.get
        else:
            async with client.listen(tools_list_changed=not uris, resource_subscriptions=uris) as stream:

                async def next_event():
                    return getattr(await anext(stream), "uri", "tools")

                yield client, next_event
