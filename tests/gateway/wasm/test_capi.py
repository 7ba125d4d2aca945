"""Our own layouts and calls, held against wasmtime-py's."""

import ctypes
from importlib.metadata import version

import pytest
from wasmtime import _ffi

from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation
from gateway.model.world import FixedWorld
from gateway.wasm import invocation, values
from tests.support import guests
from tests.support.guests import action_input, call, guest, returned
from tests.support.public_runner import PublicRunner
from workbench.resources import ACTIONS

WORLD = FixedWorld(
    Catalog(Entry("tool", {"name": name, "description": "Süß"}, address="http://a.test") for name in "ab"),
    conversations={"c": Conversation.from_chat([{"role": "user", "content": "😀"}])},
)
EVERYTHING = guest(
    call("registry.list-tools"),
    *(call("log.info", returned(offset)) for offset in (0, 8, 16, 24, 36, 44)),
    call("registry.list-tools-in-namespace", guests.NAMESPACE),
    call("registry.get-tool", "a"),
    call("registry.get-tool", "absent"),
    call("registry.copy-tool-to-namespace", "a", "desk"),
    call("conversation.get-history", guests.CONVERSATION_ID),
    call("log.warn", returned(8)),
    call("validation.verify-llm-result", guests.LLM_RESULT),
    call("log.error", guests.VERIFIED),
    call("response.pass"),
    call("response.block", guests.argument(0)),
    call("response.reject-malformed", guests.TOOL_NAME),
    call("response.warn", ""),
    call("response.filter-tools", ["a", "ü"]),
    call("response.set-metadata", guests.argument(0, 0), guests.METHOD),
)


def test_this_is_the_wasmtime_that_the_layouts_were_checked_against():
    assert version("wasmtime") == "51.0.0"


def test_layouts():
    kinds = ["BOOL", "U8", "U32", "U64", "STRING", "LIST", "RECORD", "TUPLE", "VARIANT", "OPTION", "RESULT"]
    for kind in [*kinds, "RESOURCE"]:
        assert getattr(values, kind) == getattr(_ffi, f"WASMTIME_COMPONENT_{kind}").value
    assert ctypes.sizeof(_ffi.wasmtime_component_val_t) == values.VAL.size
    assert ctypes.sizeof(_ffi.wasmtime_component_valrecord_entry_t) == values.NAME.size + values.VAL.size
    assert ctypes.sizeof(_ffi.wasmtime_async_continuation_t) == invocation._CONTINUATION.size
    assert ctypes.sizeof(_ffi.wasmtime_component_instance_t) <= 8 * (invocation._FUNC - invocation._INSTANCE)
    assert (
        ctypes.sizeof(_ffi.wasmtime_component_func_t)
        <= ctypes.sizeof(invocation._Words) - 8 * invocation._FUNC
    )


@pytest.mark.parametrize(
    ("action", "llm_result", "problem"),
    [
        (None, "text", None),
        (None, "text", "invalid"),
        ("safety_review", '{"level": "red", "reason": "é"}', None),
        ("assembly_filter", '["b", "absent", "a"]', None),
    ],
)
async def test_host_calls_and_fuel_equal_those_through_the_public_classes(run, action, llm_result, problem):
    wasm = (ACTIONS / "dist" / f"{action}_action.wasm").read_bytes() if action else EVERYTHING
    fields = {"llm_result": llm_result, "verify": lambda _: problem, "world": WORLD}
    fields |= {"arguments": {"key": "välue"}, "conversation_id": "c"}
    ran = await run(wasm, **fields)
    calls, fuel = PublicRunner(wasm).run(action_input(**fields))
    assert ([each[:2] for each in ran.host_calls], ran.fuel) == (calls, fuel)


@pytest.mark.parametrize("text", ["a\0b" * 10_000, "é" * 30_000, "x" * 30_000 + "\ud800"], ids=len)
async def test_a_long_text_reaches_the_guest_whole(run, text):
    seen = []
    await run(
        guest(call("validation.verify-llm-result", guests.LLM_RESULT)), llm_result=text, verify=seen.append
    )
    assert seen == [text.replace("\ud800", "\\ud800")]
