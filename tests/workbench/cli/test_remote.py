import asyncio
import json

import pytest
from click.testing import CliRunner

from gateway.web.guard import Guard
from tests.support.mcp_scripted import tool
from tests.support.services import only_files, site, state_url  # noqa: F401
from workbench.cli import main
from workbench.client import ApiError, Client

pytestmark = only_files


@pytest.fixture
async def url(site):  # noqa: F811
    return await site.listen(Guard((await site.start()).apps[0], token="the-token"))


@pytest.fixture
def run(url):
    async def run(*words, status=0):
        environment = {"WORKBENCH_HOST": url, "WORKBENCH_TOKEN": "the-token"}
        result = await asyncio.to_thread(CliRunner().invoke, main, list(map(str, words)), env=environment)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def project(site):  # noqa: F811
    return site


async def test_update_list_and_roll_back(project, run):
    project.write(evaluators=[project.blocker("no", name="first")])
    assert await run("evaluators", "update", project.path) == "Revision 1 is active: first.\n"
    project.path.write_text("[]")
    assert "current is 1" in await run(
        "evaluators", "update", project.path, "--expected-revision", 0, status=2
    )
    await run("evaluators", "update", project.path, "--expected-revision", 1)
    assert await run("evaluators", "list") == "No evaluators.\n"
    await run("evaluators", "rollback", 1)
    row = (await run("evaluators", "list")).splitlines()[1]
    assert row.split() == ["first", "tools/call", "(all)", "passthrough", "no.wasm"]
    assert [each["id"] for each in json.loads(await run("evaluators", "revisions", "--json"))] == [3, 2, 1]
    assert "superseded" in await run("evaluators", "revisions")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffevaluators:\r\n  - {definition}\r\nllm_connections: not even read\r\n",
        "evaluators:\n  evaluators: [{definition}]",
        "- {definition}",
        '{{\n\t"evaluators": [{escaped}]\n}}',
    ],
)
async def test_every_form_of_the_file_gives_the_same_update(project, run, text):
    definition = project.blocker("no", name="gate 🚧")
    content = text.format(
        definition=json.dumps(definition, ensure_ascii=False), escaped=json.dumps(definition)
    )
    project.path.write_bytes(content.encode())
    assert json.loads(await run("evaluators", "update", project.path, "--json"))["evaluators"] == [definition]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no list of evaluators"),
        ("evaluators:", "no list of evaluators"),
        ("evaluator: []", "no list of evaluators"),
        ("evaluators:\n  - name: a\n    triger: {}", "wanaku.yaml:3: evaluators.0.triger: unknown key"),
    ],
)
async def test_a_doubtful_file_is_never_sent(project, run, text, cause):
    project.path.write_text(text)
    assert cause in await run("evaluators", "update", project.path, status=2)
    assert await run("evaluators", "revisions") == "No revisions.\n"


async def test_forwards_and_tools(project, run):
    server = await project.upstream(forward=None)
    server.tools = [tool("../odd name?", description="two\nlines \x1b[2J")]
    flags = (f"--service={server.url}", "--name", "a/b", "--namespace", "team", "--label", "tier=1")
    assert await run("forwards", "add", *flags) == "Added a/b: 1 tool, 0 resources, 0 prompts.\n"
    assert server.url in await run("forwards", "list")
    assert "1 tool" in await run("forwards", "refresh", "a/b")
    await run("tools", "disable", "../odd name?", "--namespace", "team")
    [_, row] = (await run("tools", "list")).splitlines()
    assert row.split()[2:] == ["team", "a/b", "no", "two", "lines", "\ufffd[2J"]
    assert await run("tools", "list", "--namespace", "default") == "No tools.\n"
    await run("forwards", "remove", "--name", "a/b")
    assert "forward not found" in await run("forwards", "remove", "a/b", status=2)


async def test_failures_say_what_to_do(project, run, url):
    assert "WORKBENCH_TOKEN" in await run("tools", "list", "--no-auth", status=2)
    server = await project.upstream(forward=None)
    assert "Check the port" in await run("tools", "list", "--host", f"{server.url}/x?to=/", status=2)
    await server.stop()
    assert "Is the gateway running" in await run("tools", "list", "--host", server.url, status=2)
    with Client(url, "the-token") as client, pytest.raises(ApiError) as refusal:
        await asyncio.to_thread(client.component, "../gateway")
    assert refusal.value.status == 404
