import pytest

from gateway.state import State, history
from gateway.state.storage import HISTORY
from tests.support.services import chat


@pytest.fixture
async def state(state_url, monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 100_000)
    state = await State.open(state_url, interactions=4)
    yield state
    await state.close()


def said(state, conversation_id):
    return [message.content for message in state.history.conversation(conversation_id).messages]


async def test_resent_turns_appear_once_and_in_order_also_past_the_capacity(state):
    turns = [f"turn {number}" for number in range(12)]
    for count in range(1, 13):
        await state.history.record(chat("a", *turns[:count]))
        assert said(state, "a") == turns[:count]
    assert said(state, "unknown") == []


async def test_the_oldest_conversations_are_forgotten(state):
    for name in "abcdef":
        await state.history.record(chat(name, name))
    assert [name for name in "abcdef" if said(state, name)] == list("cdef")


async def test_one_endless_conversation_stays_bounded(state):
    for number in range(100):
        await state.history.record(chat("a", str(number)))
        assert len(said(state, "a")) <= 8
    assert said(state, "a")[-4:] == ["96", "97", "98", "99"]


async def test_size_bounds_both_the_mirror_and_the_storage(state):
    for name in "abc":
        await state.history.record(chat(name, name * 40_000))
    assert [name for name in "abc" if said(state, name)] == ["b", "c"]
    assert len((await state.storage.poll({HISTORY: ""}))[1][HISTORY]) == 2
