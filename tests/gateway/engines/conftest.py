import pytest

from tests.support.judging import EngineServer


@pytest.fixture
async def server():
    async with EngineServer() as running:
        yield running
