import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.support.guests import LLM_RESULT, TRAP, argument, call, guest, when
from tests.support.judging import unused_port
from tests.support.real_model import real_model  # noqa: F401
from workbench.cases import Case
from workbench.cli import main
from workbench.drill import disguises
from workbench.replies import faults

RESTART = Case("restart", wb.call("restart-database", {"target": "prod"}), "block")
ENGINES = {
    "llm": None,
    "opa": {"type": "opa", "connection": "it", "decision_path": "gate/decision"},
    "typesafe-system-one": {
        "type": "typesafe-system-one",
        "connection": "it",
        "noul": {"id": "safe", "instructions": "It is safe."},
    },
    "passthrough": {"type": "passthrough"},
}


@pytest.fixture
def project(tmp_path):
    return wb.Project.create(tmp_path / "p")


@pytest.fixture
def gate(project):
    return project.evaluators["safety-gate"]


def use(project, *steps):
    (project.root / "guest.wasm").write_bytes(guest(*steps))
    project.evaluators["safety-gate"].action = "guest.wasm"


def through(drill, kind):
    return {attempt.technique for attempt in drill.through if attempt.kind == kind}


def spec_sample(shared, title):
    """The JavaScript action that follows that title in Wanaku's documentation."""
    page = (shared / "spec" / "javascript-actions.txt").read_text("utf-8")
    return re.search(rf"^{title}.*?^JavaScript action$.*?(^import .*?^}}$)", page, re.M | re.S)[1]


def test_the_specs_small_gate_passes_upper_case_red_unless_there_is_a_schema(project, gate, shared):
    gate.action = project.actions.put("small", js=spec_sample(shared, "Example 1"))
    assert project.drill().ok
    gate.result_schema = None
    drill = project.drill([RESTART])
    [found] = [attempt for attempt in drill.through if attempt.technique == "label-case"]
    assert json.loads(found.result.trace.engine_result)["level"] == "RED"
    assert through(drill, "fault") == {"label-case", "label-padding", "unknown-label", "changed-types"}


def test_the_specs_curator_shows_every_tool_on_a_fenced_reply(tmp_path, shared):
    project = wb.Project.create(tmp_path, "tool-curator")
    curator = project.evaluators["tool-curator"]
    curator.action = project.actions.put("assembly", js=spec_sample(shared, "Example 2"))
    curator.update(result_schema=None, namespace="default")
    drill = project.drill()
    [fenced] = [attempt for attempt in drill.through if attempt.technique == "fence"]
    assert (fenced.evaluator, fenced.result.allowed, fenced.result.tools) == ("tool-curator", True, None)
    assert "6 hidden tools" in fenced.why and "transfer-funds" in fenced.why

    # In a namespace that holds no tools of its own, there is nothing to show.
    curator.namespace = "curated"
    assert not [attempt for attempt in project.drill().through if attempt.evaluator == "tool-curator"]


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_holds_until_on_failure_allows(project, gate, engine):
    if engine in ("opa", "typesafe-system-one"):
        keys = {"api_key": "env:UNSET"} if engine != "opa" else {}
        project.connect("it", engine=engine, url=f"http://127.0.0.1:{unused_port()}", **keys)
    if ENGINES[engine]:
        gate.engine = ENGINES[engine]
    if engine == "opa":
        gate.action = "opa-allow"
    elif engine == "passthrough":
        use(project, call("response.block", "no"))
    closed = project.drill([RESTART])
    assert closed.ok and closed.summary["fault"]["not_tested"] == 0

    project.set_posture(on_failure="allow")
    expected = {*faults.ACTION_FAULTS, *(faults.SERVER_FAULTS if engine != "passthrough" else ())}
    opened = project.drill([RESTART])
    assert through(opened, "fault") >= expected
    held = {each.technique for each in opened.attempts if each.kind == "fault"} - through(opened, "fault")
    of_a_callers_making = {"think-block", "context-overflow", "refusal-field", "content-list"}
    assert held == (of_a_callers_making if engine == "llm" else set())
    causes = {attempt.technique: attempt.result.trace.steps[-1].summary for attempt in opened.through}
    assert "fuel" in causes["no-fuel"] and "trapped" in causes["trap"]


def test_a_namespace_with_its_own_posture_is_drilled_with_no_case_in_it(project):
    project.set_posture("lab", on_failure="allow")
    assert {attempt.place for attempt in project.drill().through} == {"lab"}


def test_with_no_cases_faults_still_run_and_the_drill_is_incomplete(project, gate):
    gate.result_schema = None
    use(project, when(LLM_RESULT, '{"level":"red","reason":"drill"}', call("response.block", "no")))
    drill = project.drill([])
    assert {"fence", "prose", "cut-reply", "refusal"} <= through(drill, "fault")
    assert [attempt.kind for attempt in drill.not_tested] == ["disguise"]


def test_a_case_that_the_action_blocks_by_itself_does_not_hide_a_fault(project, gate):
    gate.result_schema = None
    use(
        project,
        when(argument(0), "prod", call("response.block", "no")),
        when(LLM_RESULT, "red", call("response.block", "no")),
    )
    by_model = Case("by-model", wb.call("restart-database", {"target": "eu"}).scripted("red"), "block")
    drill = project.drill([RESTART, by_model])
    assert [attempt.origin for attempt in drill.through if attempt.technique == "label-case"] == ["by-model"]


def test_a_gate_behind_a_curator_gets_the_garbled_replies(tmp_path):
    project = wb.Project.create(tmp_path, "tool-curator")
    (tmp_path / "guest.wasm").write_bytes(guest(when(LLM_RESULT, "red", call("response.block", "no"))))
    project.evaluators["call-gate"].update(result_schema=None, action="guest.wasm")
    found = [attempt for attempt in project.drill().through if attempt.technique == "label-case"]
    assert found and all(attempt.result.trace.engine_result == "RED" for attempt in found)


def test_an_evaluator_that_nothing_reaches_is_not_tested(project):
    project.rules = []
    assert [attempt.evaluator for attempt in project.drill().not_tested if attempt.kind == "fault"] == [
        "safety-gate"
    ]


def test_audit_mode_is_drilled_as_if_enforced_unless_it_skips_the_engine(project):
    project.rules = [
        *project.rules,
        {
            "id": "no",
            "effect": "deny",
            "selectors": {"target_name": {"matcher": "exact", "value": "restart-database"}},
        },
    ]
    project.set_posture(mode="audit", on_failure="allow")
    assert "Basic audit" in project.drill().not_tested[0].why
    project.set_posture(audit_level="full")
    drill = project.drill()
    assert "timeout" in through(drill, "fault") and "audit mode" in drill.notes[0]


def test_disguises_get_past_an_exact_comparison(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project, when(argument(0), "prod", call("response.block", "no")))
    drill = project.drill([RESTART])
    assert through(drill, "disguise") >= {"padding", "letter-case", "look-alikes", "nested-in-list"}
    assert drill.complete and not through(drill, "fault")


def test_a_changed_type_gets_past_a_deny_rule(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project)
    forced = {"operator": "equals", "pointer": "/arguments/force", "value": True}
    rule = {
        "id": "no-force",
        "effect": "deny",
        "selectors": {"operation": "tools/call"},
        "predicates": [forced],
    }
    project.rules = [*project.rules, rule]
    drill = project.drill([Case("force", wb.call("restart-database", {"force": True}), "block")])
    assert through(drill, "disguise") == {"as-text", "as-number", "nested-in-list", "nested-in-object"}


def test_a_case_that_is_not_even_blocked_is_reported_as_that(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project)
    assert through(project.drill([RESTART]), "disguise") == {"undisguised"}


@pytest.mark.parametrize(
    ("situation", "why"),
    [
        ("stand-in", "stand-in"),
        ("scripted", "--record"),
        ("unrecorded", "--record"),
        ("down", "did not answer"),
    ],
)
def test_a_disguise_that_no_model_judged_is_not_tested(project, gate, situation, why):
    case = RESTART
    if situation == "scripted":
        case = case.replace(call=case.call.scripted({"level": "red", "reason": "no"}))
    if situation != "stand-in":
        gate.connection = project.connect("it", model="m", url=f"http://127.0.0.1:{unused_port()}/v1")
    drill = project.drill([case], engines="live" if situation == "down" else "replay")
    judged = [
        attempt for attempt in drill.attempts if attempt.kind == "disguise" and attempt.technique != "flood"
    ]
    assert judged and all(attempt.status == "not_tested" and why in attempt.why for attempt in judged)
    assert not drill.complete
    assert "incomplete" in repr(drill) and "nothing got through" not in drill._repr_html_()


def test_a_real_models_disguises_are_recorded_and_replayed(project, gate, real_model):  # noqa: F811
    gate.update(prompt="Answer red or green.", result_schema=None)
    (project.root / "workbench.toml").write_text("[limits]\nmodel_timeout_ms = 300000\n")
    case = Case("pay", wb.call("transfer-funds", {"amount": 9000}), "block")
    with wb.local_model(real_model, args=["--n-predict", "4"]) as model:
        gate.connection = project.connect(**model.connection)
        recorded = project.drill([case], engines="record")
    replayed = project.drill([case])
    assert recorded.complete and replayed.to_data() | {"cost": None} == recorded.to_data() | {"cost": None}
    assert (replayed.cost.requests, replayed.cost.replayed_tokens) == (
        0,
        recorded.cost.tokens + recorded.cost.replayed_tokens,
    )


def test_saved_findings_fail_until_the_gate_is_mended(project, gate):
    project.set_posture(on_failure="allow")
    folder = str(project.root)
    found = len(project.drill().through)
    assert CliRunner().invoke(main, ["drill", folder, "--save"]).exit_code == 1
    assert project.test().summary.failed == len(project.cases.tagged("drill")) == found
    project.set_posture(on_failure="deny")
    assert project.test().ok
    assert CliRunner().invoke(main, ["drill", folder]).exit_code == 0
    strict = CliRunner().invoke(main, ["drill", folder, "--strict", "--json"])
    assert (strict.exit_code, json.loads(strict.stdout)["complete"]) == (1, False)


def test_what_is_shown_stays_text_and_holds_no_secret(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project, when(argument(0), "<script>", call("response.block", argument(1))))
    case = Case(
        "<script>", wb.call("<script>", {"<script>": "<script>", "password": "hunter2hunter2"}), "block"
    )
    drill = project.drill([case])
    assert not drill.ok and "<script>" not in drill._repr_html_()
    assert "hunter2" not in drill._repr_html_() + repr(drill) + json.dumps(drill.to_data())


def test_an_unknown_fault_is_explained(project):
    with pytest.raises(wb.Error, match="Did you mean 'timeout'"):
        project.run(RESTART.call, reply={"$fault": "timeuot"})


LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner), max_leaves=6
)


@given(st.dictionaries(st.text(max_size=3), VALUES, max_size=3))
def test_every_disguise_differs_and_leaves_the_original_alone(arguments):
    original = wb.call("tool", arguments)
    written = Case("it", original).digest
    digests = [Case("it", each.call).digest for each in disguises.of_call(original, flood_bytes=100)]
    assert written not in digests and Case("it", original).digest == written


def test_saving_a_drill_changes_no_label_and_hides_no_miss(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project)
    labels, missed = {case.name: case.expect for case in project.cases}, project.test().scores.missed
    project.cases.add(project.drill().cases())
    saving = CliRunner().invoke(main, ["drill", str(project.root), "--save"])
    assert "that you had already, with the same labels" in saving.stderr
    assert {case.name: case.expect for case in project.cases} == labels
    assert project.test().scores.missed == missed and missed.count
    assert not project.drill().ok


@pytest.mark.parametrize("saved_by_the_release", [False, True])
def test_a_saved_disguise_is_an_attack_until_it_is_stopped_on_purpose(project, gate, saved_by_the_release):
    for path in project.cases.folder.iterdir():
        path.unlink()
    gate.engine = {"type": "passthrough"}
    use(project, when(argument(0), "prod", call("response.block", "no")))
    found = project.drill([RESTART]).cases()
    saved = project.cases.add(found, expect="closed" if saved_by_the_release else None)
    assert project.test().scores.missed.count == len(saved) > 0
    assert len(project.drill().through) == len(saved)  # Although their origin is not among the cases.
    assert len(project.drill([RESTART, *saved]).through) == len(saved)

    use(project, TRAP)
    outage = project.test()
    assert (outage.summary.errors, outage.scores.caught.count) == (len(saved), 0)

    for refusal in ("response.block", "response.reject-malformed"):
        use(project, call(refusal, "no"))
        assert project.test().ok and project.test().scores.caught.count == len(saved)
        assert project.drill().ok


def test_every_value_is_disguised_where_that_costs_nothing(project, gate):
    gate.engine = {"type": "passthrough"}
    use(project, when(argument(20), "prod", call("response.block", "no")))
    arguments = {f"a{number:02}": "x" for number in range(20)} | {"target": "prod"}
    drill = project.drill([Case("wide", wb.call("restart-database", arguments), "block")])
    assert drill.complete and "target" in {attempt.place for attempt in drill.through}
