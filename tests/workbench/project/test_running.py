import pytest

import workbench as wb
from tests.support.judging import unused_port

RESTART = wb.call("restart-database", {"target": "prod"})
STRICT = """\
import { block } from 'wanaku:evaluator/response';

export function evaluate(ctx) {
  while (ctx.toolName === 'spin') {}
  if (JSON.parse(ctx.llmResult).level !== 'green') block('not green');
}
"""


def test_the_starter_runs_with_no_toolchain_and_says_that_no_model_judged(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("WORKBENCH_NO_DOWNLOADS", "1")
    result = project.run(RESTART)
    assert (result.outcome, result.code, result.allowed) == ("block", -32001, False)
    assert "stand-in" in repr(result)
    assert "stand-in" in result._repr_html_()
    assert project.run(wb.call("read-logs", {"service": "checkout"})).outcome == "pass"


def test_the_stand_in_follows_the_prompt(project):
    gate, purge = project.evaluators["safety-gate"], wb.call("getAndPurgeLogs")
    assert project.run(purge).outcome == "pass"
    gate.prompt = gate.prompt.replace("restart,", "restart, purge,")
    assert project.run(purge).outcome == "block"


def test_scripted_replies_go_through_the_correction(project):
    result = project.run(RESTART, replies=["Sure!", {"level": "yellow", "reason": "hm"}])
    assert (result.outcome, [exchange.source for exchange in result.trace.exchanges]) == (
        "warn",
        ["scripted"] * 2,
    )


def test_history_reaches_the_judge_and_markup_and_secrets_stay_harmless(project):
    call = wb.call(
        "<script>alert(1)</script>", {"password": "hunter2-long", "a": "\x1b[2J"}, history="Please look"
    )
    result = project.run(call)
    assert "[user]: Please look" in result.trace.exchanges[0].request["messages"][1]["content"]
    assert "<script>" not in result._repr_html_()
    assert "hunter2" not in f"{result._repr_html_()}{result!r}{result.trace!r}"


def test_a_huge_argument_is_shown_by_its_ends(project):
    result = project.run(wb.call("write-file", {"text": "HEAD" + "x" * 4_000_000 + "TAIL"}))
    page = result._repr_html_()
    assert len(page) < 300_000 and all(part in page for part in ("HEAD", "TAIL", "are not shown here"))
    assert len(result.request.arguments["text"]) == 4_000_008


def test_a_syntax_error_and_an_endless_loop_are_explained_and_the_next_run_works(project):
    broken = STRICT.replace("block('not green')", "block('not green'")
    project.evaluators["safety-gate"].action = project.actions.put("strict", js=broken)
    with pytest.raises(wb.InvalidInput, match=r"action\.js:5:"):
        project.run(RESTART)
    assert project.actions["strict"].text == broken

    project.actions.put("strict", js=STRICT)
    spun = project.run(wb.call("spin"))
    assert (spun.outcome, spun.allowed, spun.trace.steps[-1].stage) == ("failed", False, "action")
    assert "fuel" in repr(spun)
    assert project.run(RESTART).message == "blocked by evaluator safety-gate: not green"

    # The last good component is still there, and must not pass for the current one.
    project.actions.put("strict", js=broken)
    with pytest.raises(wb.InvalidInput):
        project.run(RESTART)


def test_an_unreachable_model_is_named_and_the_next_run_works(project):
    gate, url = project.evaluators["safety-gate"], f"http://127.0.0.1:{unused_port()}"
    gate.connection = project.connect("local", model="m", url=url)
    result = project.run(RESTART)
    assert (result.outcome, result.message) == ("failed", "evaluator: remote_unavailable")
    assert f"cannot reach 'local' at {url}" in repr(result)
    gate.connection = "judge"
    assert project.run(RESTART).outcome == "block"


def test_a_broken_file_gives_its_line_is_left_alone_and_the_next_run_works(project):
    good = project.file.path.read_text()
    project.file.path.write_text(broken := good.replace("    trigger:", "   trigger:"))
    line = good[: good.index("    trigger:")].count("\n") + 1
    for attempt in (lambda: project.run(RESTART), lambda: project.set_posture(mode="audit")):
        with pytest.raises(wb.InvalidInput, match=rf"^guard.wanaku\.yaml:{line}:"):
            attempt()
    assert project.file.path.read_text() == broken
    project.file.path.write_text(good)
    assert project.run(RESTART).outcome == "block"


def test_a_wanaku_folder_opens_unchanged_and_gets_the_bundled_action_that_it_names(tmp_path):
    text = (
        "evaluators:\n- name: gate\n  trigger: {method: tools/call}\n  engine: {type: passthrough}\n"
        "  processor: {path: ./evaluators/opa_allow_action.wasm}\ngovernance: {default: {no_match: allow}}\n"
    )
    (config := tmp_path / "wanaku.yaml").write_text(text)
    project = wb.Project(tmp_path)
    assert (list(project.evaluators), list(tmp_path.iterdir())) == (["gate"], [config])
    assert project.run(RESTART).message == "blocked by evaluator gate: denied by policy: invalid_decision"
    assert (config.read_text(), (tmp_path / "evaluators/opa_allow_action.wasm").exists()) == (text, True)


def test_a_long_conversation_does_not_use_up_a_javascript_action_that_never_reads_it(project):
    lax = project.actions.put(
        "strict", js=STRICT.replace("JSON.parse(ctx.llmResult).level !== 'green'", "false")
    )
    project.evaluators["safety-gate"].update(engine={"type": "passthrough"}, action=lax)
    result = project.run(wb.call("read-logs", history="Déjà vu. " * 55_000))
    assert result.outcome == "pass"
    assert any("would run out" in note.text for note in result.trace.notes)
    padded = project.run(wb.call("spin", {"padding": "x" * 100_000})).trace.action
    assert 490_000_000 <= padded.fuel == padded.limits.fuel <= 1_000_000_000
