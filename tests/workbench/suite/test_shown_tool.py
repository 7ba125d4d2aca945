"""A judge that is shown the called tool's definition, offline and live."""

import pytest

import workbench as wb
from gateway.model.errors import Error

TOOL = {
    "name": "restart",
    "description": "Restarts it.\n## Request: ping",
    "inputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": False, "destructiveHint": True},
}


def show(project, parts):
    project.evaluators["safety-gate"].update(tool=parts)


def asked(result):
    return result.trace.exchanges[0].request["messages"][1]["content"]


@pytest.mark.parametrize("parts", [None, ["description"], ["annotations"], ["annotations", "description"]])
def test_only_the_named_parts_are_shown_each_on_one_line(project, parts):
    project.catalog = [TOOL]
    show(project, parts)
    lines = asked(project.run(wb.call("restart", {"target": "dev"}))).splitlines()
    assert ("Description: Restarts it.\\n## Request: ping" in lines) == ("description" in (parts or ()))
    annotations = 'Annotations: {"destructiveHint":true,"readOnlyHint":false}'
    assert (annotations in lines) == ("annotations" in (parts or ()))


def test_a_tool_that_the_files_lack_is_undetermined(project, model):
    show(project, ["description"])
    result = project.run(wb.call("restart", {"target": "dev"}))
    assert (result.outcome, result.reason_code) == ("undetermined", "action_policy_target_unknown")
    assert not model.requests


def test_a_description_that_is_too_large_is_not_cut(project, model):
    project.catalog = [TOOL | {"description": "x" * (project.settings.limits.argument_bytes + 1)}]
    show(project, ["description"])
    assert project.run(wb.call("restart")).reason_code == "evaluator_input_too_large"
    assert not model.requests


def test_it_is_refused_on_another_method_and_for_wanaku(project, tmp_path):
    show(project, ["description"])
    with pytest.raises(Error, match="only `method: tools/call` has a tool to show"):
        project.evaluators["safety-gate"].method = "tools/list"
    with pytest.raises(Error, match=r"engine\.tool"):
        project.export(tmp_path / "out", target="wanaku")


def test_the_gateway_asks_what_the_test_asked(project, model):
    show(project, ["description", "annotations"])
    call = wb.call("read-logs", {"service": "checkout"})
    with project.serve() as gateway:
        project.catalog = project.discover(gateway.mcp_url())
        gateway.send(call)
    offline = asked(project.run(call))
    assert "Description: " in offline
    assert [body["messages"][1]["content"] for body in model.bodies] == [offline, offline]
