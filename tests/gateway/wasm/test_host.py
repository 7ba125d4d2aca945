import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.action import HostCall, LogLine, ProcessorLimits
from gateway.model.conversation import Conversation
from gateway.model.reasons import Failure, Reason
from gateway.model.world import FixedWorld
from gateway.wasm import Runner, host, load_component
from tests.support import guests
from tests.support.guests import (
    LLM_RESULT,
    SOURCE,
    TRAP,
    VERIFIED,
    action_input,
    call,
    guest,
    repeat,
    returned,
)


async def test_no_response_means_pass(run):
    ran = await run(guest())
    assert (ran.failure, ran.refusal, ran.tools, ran.last_response) == (None, None, None, "pass")


async def test_the_guest_gets_every_field_of_the_context(run):
    operands = [guests.METHOD, guests.NAMESPACE, guests.TOOL_NAME, LLM_RESULT, guests.CONVERSATION_ID]
    operands += [guests.argument(index, part) for index in (0, 1) for part in (0, 1)]
    ran = await run(
        guest(*(call("log.info", operand) for operand in operands)),
        namespace="ops",
        llm_result="100% \0 日本",
        conversation_id="c1",
        arguments={"z": "", "a": "[1]"},
    )
    seen = [line.message for line in ran.logs]
    assert seen == ["tools/call", "ops", "read-logs", "100% \0 日本", "c1", "z", "", "a", "[1]"]


@given(text=st.text(st.characters(), max_size=300) | st.text("a\ud800\udfff😀"))
async def test_any_text_reaches_the_guest_with_lone_surrogates_as_escapes(text):
    echo = load_component(guest(call("response.block", guests.argument(0))))
    ran = await Runner(ProcessorLimits()).run(echo, action_input(arguments={"k": text}))
    expected = "".join(f"\\u{ord(each):x}" if 0xD800 <= ord(each) <= 0xDFFF else each for each in text)
    assert ran.refusal == ("block", expected)


@pytest.mark.parametrize(("first", "kind"), [("block", "block"), ("reject-malformed", "reject_malformed")])
async def test_the_first_refusal_is_final(run, first, kind):
    later = [call("response.block", "b"), call("response.reject-malformed", "c"), call("response.pass")]
    ran = await run(guest(call(f"response.{first}", "a"), *later))
    assert (ran.refusal, ran.last_response) == ((kind, "a"), "pass")


async def test_warnings_a_filter_and_metadata_accumulate(run):
    ran = await run(
        guest(
            call("response.warn", "one"),
            call("response.filter-tools", ["a", "b"]),
            call("response.set-metadata", "k", "old"),
            call("response.filter-tools", []),
            call("response.warn", "two"),
            call("response.set-metadata", "k", "new"),
            call("response.set-metadata", "other", "v"),
        )
    )
    assert (ran.warnings, ran.tools, ran.metadata) == (["one", "two"], [], {"k": "new", "other": "v"})
    assert ran.last_response == "set_metadata"
    assert ran.host_calls[1] == HostCall("response.filter-tools", (["a", "b"],))


async def test_metadata_is_kept_as_far_as_a_reason_is(run):
    pairs = {"é" * 33: "é" * 4096, "long": "word " * 2000}
    ran = await run(guest(*(call("response.set-metadata", *pair) for pair in pairs.items())))
    assert ran.metadata == pairs | {"long": "word " * 1638 + "…"}


async def test_metadata_and_warnings_are_limited_in_number(run):
    pairs = [call("response.set-metadata", str(number), "v") for number in range(200)]
    ran = await run(guest(*pairs, repeat(200, call("response.warn", "w"))))
    assert (len(ran.metadata), len(ran.warnings)) == (host.MAX_METADATA_PAIRS, host.MAX_WARNINGS)


@pytest.mark.parametrize(
    ("problem", "seen", "result"), [(None, "{}", "ok"), ("no level", "no level", "error")]
)
async def test_verify_returns_the_text_or_its_problem(run, problem, seen, result):
    wasm = guest(call("validation.verify-llm-result", LLM_RESULT), call("response.warn", VERIFIED))
    ran = await run(wasm, llm_result="{}", verify=lambda _: problem)
    assert ran.warnings == [seen]
    assert ran.host_calls[0].result.startswith(result)


async def test_only_the_engines_own_result_is_verified_at_any_length(run):
    checked, long = [], "x" * 2_000_000
    texts = (LLM_RESULT, guests.ZEROS(2_000_000))
    wasm = guest(*(call("validation.verify-llm-result", text) for text in texts))
    ran = await run(wasm, llm_result=long, verify=checked.append)
    assert set(checked) == {long}
    assert ran.host_calls[1].result.startswith("error: the text is longer")


async def test_history_comes_oldest_first_and_is_empty_for_an_unknown_id(run):
    chat = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hi"}]
    wasm = guest(
        call("conversation.get-history", "c1"),
        *(call("response.warn", returned(offset)) for offset in (0, 8, 16, 24)),
        call("conversation.get-history", "other"),
    )
    ran = await run(wasm, world=FixedWorld(conversations={"c1": Conversation.from_chat(chat)}))
    assert ran.warnings == ["user", "hello", "assistant", "hi"]
    assert ran.host_calls[-1].result == "0 messages"


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Failure(Reason.INTERACTIONS_UNAVAILABLE, "the store is down"), Reason.INTERACTIONS_UNAVAILABLE),
        (KeyError("the store is down"), Reason.INTERNAL_ERROR),
    ],
)
async def test_a_world_that_cannot_answer_stops_the_run(run, error, reason):
    class Down(FixedWorld):
        def conversation(self, conversation_id):
            raise error

    ran = await run(guest(call("conversation.get-history", "c"), call("response.pass")), world=Down())
    assert (ran.failure, ran.host_calls) == (reason, [])
    assert "the store is down" in ran.detail


async def test_a_flood_is_counted_and_the_decision_is_still_recorded(run):
    ran = await run(guest(repeat(1000, call("log.warn", "again")), call("response.block", "no")))
    assert ran.logs == [LogLine("warn", "again")] * host.MAX_LOG_LINES
    assert ran.host_calls[-1] == HostCall("response.block", ("no",))
    assert ran.omitted == 2000 - host.MAX_LOG_LINES - host.MAX_HOST_CALLS


@pytest.mark.parametrize("limit", [200, host.MAX_TEXT_BYTES])
async def test_shortening_never_leaves_part_of_a_secret(run, limit):
    ran = await run(guest(call("response.block", LLM_RESULT)), llm_result=" " * (limit - 10) + "hunter2-" * 4)
    shortened = ran.host_calls[0].arguments[0] if limit == 200 else ran.refusal[1]
    assert shortened.strip() == "…"


async def test_a_preview_gets_its_source_and_more_fuel():
    wasm = guest(call("preview.source"), call("log.error", SOURCE), TRAP)
    preview = load_component(wasm, previews=True).with_source("bundle:9")
    ran = await Runner(ProcessorLimits(fuel=1000)).run(preview, action_input())
    assert (ran.preview, ran.limits.fuel, ran.detail) == (True, 10_000, "bundle:9")
    assert ran.logs == [LogLine("error", "bundle:9")]
    assert [each.function for each in ran.host_calls] == ["log.error"]


async def test_a_preview_without_a_source_decides_nothing():
    bare = load_component(guest(call("preview.source")), previews=True)
    ran = await Runner(ProcessorLimits()).run(bare, action_input())
    assert ran.failure == Reason.PROCESSOR_EXECUTION_FAILED
