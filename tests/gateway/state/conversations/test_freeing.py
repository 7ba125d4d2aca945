"""A gateway seldom makes a full collection, so what it forgets must be freed without one."""

import gc

from gateway.state.conversations.threads import Completion
from tests.support.conversations import Agents, assistant, user


def completions_in_memory():
    return sum(type(each) is Completion for each in gc.get_objects())


async def test_a_conversation_that_is_pushed_out_is_freed_at_once():
    agents = Agents(conversation_bytes=50_000)
    gc.collect()
    gc.disable()
    try:
        before = completions_in_memory()
        for number in range(20):
            agents.conversation(await agents.chat([user(f"{number} " * 5000)], assistant("Done.")))
        assert agents.threads.forgotten
        assert completions_in_memory() - before == len(agents.threads.at)
    finally:
        gc.enable()
