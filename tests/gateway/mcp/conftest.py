from contextlib import AsyncExitStack

import pytest

from tests.support import mcp_gateway
from tests.support.mcp_scripted import ScriptedUpstream, tool


@pytest.fixture
async def upstream():
    server = await ScriptedUpstream(tool("echo"), tool("forbidden"), tool("garbled")).start()
    yield server
    await server.stop()


@pytest.fixture
async def start(tmp_path, upstream):
    """Starts a gateway in front of `upstream`."""
    async with AsyncExitStack() as stack:

        async def start(labels=None, **options):
            forward = {"name": "scripted", "address": upstream.url, "labels": labels or {}}
            return await stack.enter_async_context(mcp_gateway.gateway(tmp_path, [forward], **options))

        yield start


@pytest.fixture
async def gateway(start):
    return await start()
