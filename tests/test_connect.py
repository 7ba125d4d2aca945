"""`workbench connect`, always with a scratch home folder. Claude Code and Codex are in benchmarks/."""

import json
import subprocess
import sys
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import tomlkit
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, MCPError, StdioServerParameters

import workbench as wb
from gateway.config.rule_terms import AskTerms
from gateway.config.settings import Limits
from tests.support.isolation import run_isolated
from tests.support.launches import without_servers
from tests.support.recipes import KEY, LOGS, READ, REASON, RESTART, Operations, follow, steps_of
from workbench.agents.merging import merged_json, merged_toml
from workbench.agents.recipes import AGENTS
from workbench.cli import main

URL, MODEL = "http://127.0.0.1:8081/default/mcp", "http://127.0.0.1:8083"
ANA = '[callers.ana]\nkey = "env:ANA_KEY"\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With a name that each language must quote. The working directory is a project with one caller."""
    (home := tmp_path / 'it\'s "$(touch hit)" `touch hit` é').mkdir()
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("ANA_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    Path("workbench.toml").write_text(ANA)
    return home


def connect(*arguments, status=0):
    done = CliRunner().invoke(main, ["connect", *arguments], catch_exceptions=False)
    assert done.exit_code == status and KEY not in done.output, done.output
    return done.output


def documents(printed):
    return [
        (tomllib.loads if heading.endswith(".toml") else json.loads)(text)
        for heading, text in steps_of(printed)
        if heading.startswith("Merge")
    ]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_openai_agents_runs_from_its_recipe_with_only_loopback_up():
    assert "1 passed" in run_isolated(__file__)


async def trial_openai_agents(tmp_path):
    async with AsyncExitStack() as stack:
        ops = await Operations(tmp_path, stack).open(tls=True)
        (ops.home / "agent.py").write_text(await ops.connect("openai-agents"))
        # This prints whatever the library would upload as a trace.
        (ops.home / "watched.py").write_text(
            "import agents, runpy\n"
            "from agents.tracing.processors import BatchTraceProcessor, ConsoleSpanExporter\n"
            "agents.set_trace_processors([BatchTraceProcessor(ConsoleSpanExporter())])\n"
            "runpy.run_path('agent.py', run_name='__main__')\n"
        )
        variables = {"OPENAI_API_KEY": "made-up"}
        said = await ops.run(
            sys.executable, "watched.py", "Fix", "checkout", SSL_CERT_FILE=ops.ca_file, **variables
        )
        assert said == "Done\n"
        ops.check("Fix checkout")


async def test_the_sdks_stdio_client_runs_from_the_recipe_of_claude_desktop(tmp_path):
    async with AsyncExitStack() as stack:
        ops = await Operations(tmp_path, stack).open(tls=True)
        printed = await ops.connect("claude-desktop")
        await ops.run("true", shell=follow(printed, ops.home))
        [written] = ops.home.rglob("claude_desktop_config.json")
        command = StdioServerParameters(**json.loads(written.read_text())["mcpServers"]["workbench"], cwd="/")
        for era in ("legacy", "auto"):
            async with Client(command, mode=era) as client:
                assert (await client.call_tool(*READ)).content[0].text == LOGS
                with pytest.raises(MCPError, match=REASON):
                    await client.call_tool(*RESTART)
        assert ops.ran() == ["read-logs"] * 2 and KEY not in printed


def test_each_agent_gets_the_address_the_keys_variable_and_the_model_in_its_own_words(home):
    def server(reference, **more):
        return {"workbench": {**more, "url": URL, "headers": {"X-Workbench-Key": reference}}}

    assert documents(connect("claude-code")) == [
        {"mcpServers": server("${ANA_KEY}", type="http", timeout=4_200_000)},
        {"env": {"ANTHROPIC_BASE_URL": MODEL}},
    ]
    assert 'ANTHROPIC_CUSTOM_HEADERS="X-Workbench-Key: $ANA_KEY"' in connect("claude-code")
    assert documents(connect("cursor")) == [{"mcpServers": server("${env:ANA_KEY}")}]
    assert documents(connect("vscode")) == [{"servers": server("${env:ANA_KEY}", type="http")}]
    codex, key = tomllib.loads(connect("codex")), {"env_http_headers": {"X-Workbench-Key": "ANA_KEY"}}
    assert codex["mcp_servers"] == {"workbench": {"url": URL, "tool_timeout_sec": 4200} | key}
    provider = codex["model_providers"][codex["model_provider"]]
    assert provider.items() >= ({"base_url": f"{MODEL}/v1"} | key).items()
    for agent in AGENTS:
        words, is_desktop = (
            connect(agent).replace("\n# ", " "),
            agent in ("claude-desktop", "cursor", "vscode"),
        )
        assert ("Untried" in words) == ("cannot set the model's address" in words) == is_desktop
        assert "8083" not in connect(agent, "--no-model")
    assert files(home) == {}


@pytest.mark.parametrize("agent", AGENTS)
def test_installing_writes_what_is_printed_and_can_be_repeated(home, agent):
    printed = connect(agent)
    assert "Wrote" in connect(agent, "--install")
    for heading, text in steps_of(printed):
        if not heading.startswith("Run"):
            assert Path(heading.split(" ", 2)[2]).read_text().strip() == text.strip()
    before = files(home.parent)
    assert "Wrote" not in connect(agent, "--install") and files(home.parent) == before
    holding = [path.stat().st_mode & 0o777 for path, content in before.items() if KEY.encode() in content]
    assert holding == ([0o600] if agent == "claude-desktop" else [])


def test_no_agent_gives_up_on_a_call_that_may_still_wait_for_a_person(home):
    longest = AskTerms.model_json_schema()["properties"]["wait_seconds"]["maximum"]
    seconds = (
        documents(connect("claude-code"))[0]["mcpServers"]["workbench"]["timeout"] / 1000,
        tomllib.loads(connect("codex"))["mcp_servers"]["workbench"]["tool_timeout_sec"],
        int(connect("openai-agents").partition("client_session_timeout_seconds=")[2].partition(")")[0]),
    )
    assert min(seconds) > longest + Limits().forward_timeout_ms / 1000


def test_the_rest_of_a_json_file_stays_and_what_is_replaced_is_kept_beside_it(home):
    theirs = '\ufeff{\r\n\t"n": 1.00000000000000000001,\r\n\t"é": "\\ud800",\r\n\t'
    theirs += '"mcpServers": {"a": {}, "workbench": %s}\r\n}'
    old = {"command": "old", "env": {"TOKEN": "theirs"}, "timeout": 5}
    (real := home / "dotfiles.json").write_bytes(before := (theirs % json.dumps(old)).encode())
    real.chmod(0o640)
    (home / ".cursor").mkdir()
    (link := home / ".cursor/mcp.json").symlink_to(real)

    said = connect("cursor", "--install")
    assert "mcpServers.workbench.command" in said and "theirs" not in said
    after = real.read_bytes()
    assert after.startswith(before[: before.index(b'"mcpServers"')]) and after.count(b"\n") == after.count(
        b"\r\n"
    )
    servers = json.loads(after)["mcpServers"]
    assert servers["a"] == {} and servers["workbench"].keys() == {"timeout", "url", "headers"}
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert [copy.read_bytes() for copy in link.parent.glob("mcp.json.before-*")] == [before]


@pytest.mark.parametrize(
    "theirs",
    [
        '# Mine\nmodel = "x" # Best\n\n[mcp_servers.a]\ncommand = "a"\n'
        '[tui]\nn = nan\n\n[mcp_servers.b]\nurl = "b"\n',
        '[mcp_servers.workbench]\r\n# Few\r\nenabled_tools = ["read"]\r\n',
        'mcp_servers.a.command = "a"\nmodel = "x"',
    ],
)
def test_the_rest_of_a_toml_file_stays(home, monkeypatch, theirs):
    monkeypatch.setenv("CODEX_HOME", str(home))
    (path := home / "config.toml").write_bytes(theirs.encode())
    connect("codex", "--install")
    connect("codex", "--install", "--mcp=9000")
    after = path.read_bytes().decode()
    assert all(line in after for line in theirs.splitlines(keepends=True))
    assert after.count("\r\n") == (after.count("\n") if "\r" in theirs else 0)
    read = tomllib.loads(after)
    assert read["model_provider"] == "workbench" and ":9000/" in read["mcp_servers"]["workbench"]["url"]


@pytest.mark.parametrize(
    ("agent", "name", "content", "words"),
    [
        ("cursor", ".cursor/mcp.json", b'{\n // Mine\n "mcpServers": {}}', "comments"),
        ("cursor", ".cursor/mcp.json", b'{"a": 1, "a": 2}', "repeated"),
        ("cursor", ".cursor/mcp.json", b'{"mcpServers": []}', "mcpServers is not a mapping"),
        ("cursor", ".cursor/mcp.json", "{}".encode("utf-16"), "not UTF-8"),
        ("claude-code", ".claude/settings.json", b"[]", "not a JSON object"),
        ("codex", ".codex/config.toml", b"model = ", "not TOML"),
        ("openai-agents", "../gated_agent.py", b"print('mine')", "holds something else"),
    ],
)
def test_a_file_that_cannot_be_kept_whole_is_refused_and_no_other_is_changed(
    home, agent, name, content, words
):
    (path := home / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    before = files(home.parent)
    said = connect(agent, "--install", status=2)
    assert path.name in said and words in said and files(home.parent) == before


@pytest.mark.parametrize(
    ("agent", "name", "content", "harmless", "key"),
    [
        (
            "codex",
            ".codex/config.toml",
            'profile = "%s"\n[profiles.1]\nmodel_provider = "azure"',
            "0",
            "profiles.1",
        ),
        (
            "claude-code",
            ".claude/settings.json",
            '{"env": {"CLAUDE_CODE_USE_BEDROCK": "%s"}}',
            "0",
            "BEDROCK",
        ),
        (
            "claude-code",
            ".claude/settings.json",
            '{"env": {"ANTHROPIC_CUSTOM_HEADERS": "%s"}}',
            "",
            "HEADERS",
        ),
    ],
)
def test_a_set_up_that_the_agent_would_ignore_is_not_installed(home, agent, name, content, harmless, key):
    (path := home / name).parent.mkdir()
    path.write_text(content % "1")
    before = files(home.parent)
    said = connect(agent, "--install", status=2)
    assert key in said and "--no-model" in said and files(home.parent) == before
    connect(agent, "--install", "--no-model")
    path.write_text(content % harmless)
    connect(agent, "--install")
    assert MODEL in path.read_text()


KEYS = st.sampled_from(["mcp_servers", "workbench", "url", "a b", "x"])
TABLES = st.dictionaries(
    KEYS,
    st.recursive(
        st.integers(0, 9) | st.text('a"\n#é', max_size=3), lambda inner: st.dictionaries(KEYS, inner)
    ),
)


@given(TABLES, st.booleans())
def test_a_merge_changes_one_value_or_refuses(theirs, is_toml):
    merge, write, read = (
        (merged_toml, tomlkit.dumps, tomllib.loads) if is_toml else (merged_json, json.dumps, json.loads)
    )
    try:
        after, _ = merge(write(theirs).encode(), {("mcp_servers", "workbench", "url"): URL})
    except ValueError as error:
        assert "is not a mapping" in str(error)
        return
    theirs.setdefault("mcp_servers", {}).setdefault("workbench", {})["url"] = URL
    assert read(after.decode()) == theirs


def test_names_and_addresses_stay_text(home):
    (authority := home / "ca\n.pem").touch()
    flags = "--mcp=https://gate.example/a\"'\\${HOME}`id`/", f"--ca-file={authority}"
    url = "https://gate.example/a%22%27%5C%24%7BHOME%7D%60id%60/default/mcp"
    for agent in AGENTS:
        printed = connect(agent, *flags)
        assert url in printed and documents(printed) is not None
        lines = "".join(text for heading, text in steps_of(printed) if heading.startswith("Run"))
        shown = subprocess.check_output(
            ["sh", "-ec", f'{lines}\nprintf %s "$NODE_EXTRA_CA_CERTS"'], text=True
        )
        assert agent != "claude-code" or shown == str(authority)
    compile(connect("openai-agents", *flags), "agent.py", "exec")
    assert [path.read_text() for path in home.rglob("ANA_KEY-*")] == [KEY] and not Path("hit").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Say which caller the agent is: ana, bo"),
        (["--caller=anna"], "Did you mean 'ana'"),
        (["--caller=bo"], "may not use the namespace 'default'"),
        (["--caller=ana", "--name=a.b"], "letters, digits"),
        (["--caller=ana", "--namespace=$(id)"], "cannot be served"),
        (["--caller=ana", "--mcp=gate.example/a/mcp", "--namespace=b"], "not the address of that namespace"),
        (["--key-variable=A;id"], "letters, digits"),
        ([f"--mcp=https://ana:{KEY}@gate.example"], "no login"),
        (["--mcp=gate.example:99999"], "HOST:PORT"),
    ],
)
def test_what_cannot_work_is_refused(home, flags, words):
    Path("workbench.toml").write_text(ANA + '[callers.bo]\nkey = "env:BO_KEY"\nnamespaces = ["sandbox"]\n')
    assert words in connect("codex", *flags, status=2)


def test_the_handle_gives_what_the_command_prints_and_shows_no_key(home):
    project = without_servers(home.parent / "guard")
    (project.root / "workbench.toml").write_text(ANA)
    with project.serve(jupyter_url="https://hub.example/user/me/") as gw:
        for agent in AGENTS:
            recipe = gw.connect(agent, public=False)
            assert f"{recipe!r}\n" == connect(
                agent, f"--mcp={gw.mcp_url()}", f"--inference={gw.inference_url}"
            )
            assert KEY not in recipe._repr_html_() + repr(recipe.install())
        [elsewhere] = documents(repr(gw.connect("claude-code")))
        server = elsewhere["mcpServers"]["workbench"]
        assert server["url"] == gw.mcp_url(public=True)
        assert server["headers"]["Authorization"] == "${JUPYTER_AUTHORIZATION}"
        with pytest.raises(wb.Error, match="Did you mean 'codex'"):
            gw.connect("codx")


@pytest.mark.parametrize(("listens", "reached"), [("0.0.0.0", "127.0.0.1"), ("[::]", "[::1]")])
def test_the_address_that_serve_listens_on_becomes_one_that_it_answers_to(home, listens, reached):
    printed = connect("codex", "--mcp", f"{listens}:9000")
    assert f"//{reached}:9000/default/mcp" in printed and f"//{reached}:8083/v1" in printed
