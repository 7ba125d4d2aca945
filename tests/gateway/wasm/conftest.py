import pytest

from gateway.model.action import ProcessorLimits
from gateway.wasm import Runner, load_component
from tests.support.guests import action_input


@pytest.fixture
def run():
    """Run a component's bytes once, on a `tools/call` with the given fields changed."""

    async def run(wasm, limits=None, **fields):
        return await Runner(limits or ProcessorLimits()).run(load_component(wasm), action_input(**fields))

    return run
