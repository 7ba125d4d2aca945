import re

import yaml

import workbench as wb


def test_the_hint_for_an_unlisted_tool_allows_only_that_tool(tmp_path):
    project = wb.Project.create(tmp_path)
    project.rules = []
    status, logs = wb.call("get-status", {"service": "a"}), wb.call("read-logs", {"service": "a"})
    [hint] = [note.text for note in project.run(status).trace.notes if "add this line" in note.text]
    project.rules = yaml.safe_load(re.search(r"`(- .*)`", hint)[1])
    assert (project.run(status).outcome, project.run(logs).outcome) == ("pass", "unmatched")
