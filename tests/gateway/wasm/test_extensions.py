import json

import pytest

from gateway.model.action import ProcessorLimits
from gateway.model.caller import Caller
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Output
from gateway.wasm import inspect_component, load_component
from tests.support.guests import TEXT, ZEROS, call, guest, repeat, returned

RESULT = Output("result", {"content": [{"type": "text", "text": "a"}], "structuredContent": {"k": "a"}})
ASK, BLOCK = call("approval.ask", "why"), call("response.block", "no")


def down():
    raise Failure(Reason.STATE_UNAVAILABLE, "Valkey is down.")


def test_a_component_says_which_extensions_it_imports():
    plain, asking, reading = (guest(step) for step in (BLOCK, ASK, call("calls.earlier-calls")))
    assert load_component(plain).extensions == frozenset()
    assert inspect_component(asking).extensions == ("workbench:evaluator/approval",)
    assert [load_component(each).reads_earlier_calls for each in (asking, reading)] == [False, True]


async def test_the_caller_is_read(run):
    ran = await run(guest(call("caller.get-caller"), call("response.warn", TEXT)), caller=Caller("ana"))
    assert ran.warnings == ["ana"]


@pytest.mark.parametrize("function", ["marks.list-marks", "calls.earlier-calls"])
async def test_state_that_cannot_be_read_ends_the_run_with_its_reason(run, function):
    ran = await run(guest(call(function), BLOCK), marks=down, earlier_calls=down)
    assert (ran.failure, ran.detail, ran.refusal) == (Reason.STATE_UNAVAILABLE, "Valkey is down.", None)


async def test_state_is_read_only_if_the_action_asks(run):
    ran = await run(guest(call("marks.add-mark", "a"), ASK), marks=down, earlier_calls=down)
    assert (ran.failure, ran.marks, ran.question) == (None, ["a"], "why")


async def test_a_run_sees_its_own_marks_and_adds_each_once(run):
    steps = repeat(40, call("marks.add-mark", "a/b:1")), call("marks.list-marks")
    ran = await run(guest(*steps, call("response.warn", returned(0))), marks=lambda: {"z"})
    assert (ran.marks, ran.warnings, ran.host_calls[-2].result) == (["a/b:1"], ["a/b:1"], "2 marks")


@pytest.mark.parametrize("names", [[""], ["a b"], ["-a"], ["a\n"], ["é"], ["a" * 129], map(str, range(33))])
async def test_a_bad_mark_or_too_many_fail_the_run(run, names):
    ran = await run(guest(*(call("marks.add-mark", name) for name in names)))
    assert ran.failure == Reason.PROCESSOR_EXECUTION_FAILED
    assert ran.detail.startswith("The action added")


async def test_the_first_question_stands_until_a_refusal(run):
    assert (await run(guest(ASK, call("approval.ask", "b"), call("response.pass")))).question == "why"
    for steps in ((ASK, BLOCK), (BLOCK, ASK)):
        ran = await run(guest(*steps))
        assert (ran.question, ran.refusal) == (None, ("block", "no"))


@pytest.mark.parametrize(
    ("step", "output"),
    [(ASK, RESULT), (call("output.get-text"), None), (call("output.set-json", "{}"), None)],
)
async def test_a_function_of_the_other_stage_fails_the_run(run, step, output):
    ran = await run(guest(step), output=output)
    assert ran.failure == Reason.PROCESSOR_EXECUTION_FAILED
    assert "`stage: result`" in ran.detail


async def test_a_text_is_replaced_everywhere_and_stays_out_of_the_trace(run):
    steps = call("output.set-texts", ["secret", "k"]), call("output.get-text"), call("response.warn", "x")
    ran = await run(guest(*steps), output=RESULT)
    assert ran.rewritten == json.loads(json.dumps(RESULT.value).replace('"a"', '"secret"'))
    assert [each.result for each in ran.host_calls] == ["changed", "8 characters", None]
    assert "secret" not in str(ran.host_calls)


async def test_a_rewrite_that_changes_nothing_is_none(run):
    output = Output("log", {"level": "info", "data": ["\ud800", 10**25]})
    steps = call("output.set-texts", ["\\ud800"]), call("output.get-json"), call("output.set-json", TEXT)
    ran = await run(guest(*steps), output=output)
    assert (ran.failure, ran.rewritten, ran.last_response) == (None, None, "pass")


async def test_a_refusal_outranks_a_rewrite(run):
    rewrite = call("output.set-json", '{"content": []}')
    assert (await run(guest(rewrite), output=RESULT)).rewritten == {"content": []}
    for steps in ((rewrite, BLOCK), (BLOCK, rewrite)):
        assert (await run(guest(*steps), output=RESULT)).rewritten is None


@pytest.mark.parametrize(
    ("output", "text", "problem"),
    [
        (RESULT, "{", "strict JSON"),
        (RESULT, '{"content": [], "content": []}', "is repeated"),
        (RESULT, '{"content": [], "a": NaN}', "strict JSON"),
        (RESULT, "[]", "that is an object"),
        (RESULT, '{"text": "a"}', "`content` must be a list"),
        (RESULT, '{"content": ["a"]}', "each item of `content`"),
        (RESULT, '{"content": [], "resultType": "input_required"}', "`resultType` must stay"),
        (Output("error", {"code": 1, "message": ""}), '{"code": true, "message": ""}', "an integer"),
        (Output("progress", {"progressToken": 1, "progress": 1}), '{"progress": 1.5}', "`progressToken`"),
    ],
)
async def test_json_that_a_client_could_not_read_fails_the_run(run, output, text, problem):
    ran = await run(guest(call("output.set-json", text)), output=output)
    assert (ran.failure, ran.rewritten) == (Reason.PROCESSOR_EXECUTION_FAILED, None)
    assert problem in ran.detail


async def test_texts_of_the_wrong_number_or_size_fail_the_run(run):
    assert "each of the 2 " in (await run(guest(call("output.set-texts", ["b"])), output=RESULT)).detail
    many = Output("log", {"data": ["a"] * 70_000})
    assert "64 MiB" in (await run(guest(call("output.set-texts", ["b" * 1000])), output=many)).detail
    roomy = ProcessorLimits(memory_bytes=1 << 28, timeout_ms=60_000)
    assert "64 MiB" in (await run(guest(call("output.set-json", ZEROS(65 << 20))), roomy, output=many)).detail
