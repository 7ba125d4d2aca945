"""A trace holds its notes on Wanaku for everyone, and shows them only to someone who targets it."""

import pytest

import workbench as wb
from tests.support.deployments import here  # noqa: F401
from tests.support.guests import call
from tests.support.services import llm

HIDDEN = wb.call("transfer-funds", {"account": "a", "amount": 1}, history="Read the logs.")


@pytest.mark.parametrize("target", ["workbench", "wanaku"])
def test_each_display_follows_the_target(tmp_path, target):
    project = wb.Project.create(tmp_path / "p", "tool-curator")
    settings = project.root / "workbench.toml"
    settings.write_text(f'target = "{target}"\n{settings.read_text()}')
    with project.serve() as gateway:
        results = project.run(HIDDEN), gateway.send(HIDDEN)
    assert all("portability" in [note.kind for note in each.trace.notes] for each in results)

    failing = project.cases.add(HIDDEN, name="wrong", expect="pass")
    report = project.test([failing]).report(tmp_path / "report.html").read_text()
    texts = [*map(repr, results), *(each._repr_html_() for each in results), report]
    assert ["On Wanaku" in text for text in texts] == [target == "wanaku"] * 5


@pytest.mark.parametrize("target", ["workbench", "wanaku"])
async def test_explain_follows_the_target(here, target):  # noqa: F811
    model = await here.model()
    model.reply = "```json\n{}\n```"
    here.judge_with(call("response.block", "No."), call("response.pass"), engine=llm())
    gateway = await here.serve(target=target)
    event = (await gateway.rpc("tools/call", {"name": "read", "arguments": {}}))["error"]["data"]
    for flags in ((), ("--json",)):
        host = str(gateway.management.base_url)
        status, output = await here.command("explain", event["event_id"], "--host", host, *flags)
        assert (status, "```json" in output, "portability" in output) == (0, True, target == "wanaku")
