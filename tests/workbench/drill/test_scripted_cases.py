"""A case's scripted reply answers its own request, and none of its disguises."""

# ruff: noqa: F811
import workbench as wb
from tests.support.guests import call, guest
from tests.support.suites import case, level, model, project, workbench  # noqa: F401

RED = {"level": "red", "reason": "Production."}


def disguises(drill):
    return [attempt for attempt in drill.attempts if attempt.kind == "disguise"]


def test_a_case_that_explain_saved_is_drilled_on_the_real_engine_and_then_replayed(project, model):
    model.replies = [level("red")]
    with project.serve() as gateway:
        refused = gateway.send(wb.call("restart-database", {"target": "prod"}))
        saved = project.cases.add(wb.explain(refused.trace.event_id, gateway).call, expect="block")
    assert saved.replies
    assert "Run the drill with --record" in workbench("drill", project.root).stdout

    before = len(model.requests)
    recorded = workbench("drill", project.root, "--record", "--strict")
    assert recorded.exit_code == 0, recorded.stdout
    assert len(model.requests) - before > 10
    model.stop()
    assert workbench("drill", project.root, "--strict").exit_code == 0


def test_what_gets_past_the_real_engine_is_saved_without_the_script(project):
    project.cases.add(case("scripted", "block", reply=RED))
    drill = project.drill(engines="record")
    assert "letter-case" in {attempt.technique for attempt in drill.through}
    project.cases.add(drill.cases())
    assert project.test().summary.failed == len(project.cases.tagged("drill")) > 0


def test_a_call_that_only_its_script_refuses_is_one_finding(project):
    project.cases.add(case("scripted", "block", "dev", reply=RED))
    [attempt] = disguises(project.drill(engines="live"))
    assert (attempt.technique, attempt.status) == ("undisguised", "through")


def test_a_later_evaluator_that_refuses_anyway_needs_no_real_reply(project, model):
    model.stop()
    (project.root / "no.wasm").write_bytes(guest(call("response.block", "no")))
    project.evaluators["safety-gate"].update(on_pass="next")
    project.evaluators.put("last", engine={"type": "passthrough"}, action="no.wasm")
    project.cases.add(case("scripted", "block", reply={"level": "green", "reason": "Fine."}))
    assert {attempt.status for attempt in disguises(project.drill())} == {"held"}
