"""Files that MCP clients wrote, attached as they are."""

import asyncio
import json
import random
import subprocess
import sys

import pytest
import tomlkit

import workbench as wb
from gateway.config.client_file import read_client_file
from tests.support.deployments import covers
from tests.support.mcp_scripted import result, tool
from tests.support.plain_server import ENTRY, about
from tests.support.services import eventually, only_files

KEY = "tangerine4otter"
"""No pattern would take it for a credential."""


def local(*args, **more):
    return ENTRY | {"args": [*ENTRY["args"], *args]} | more


async def attach(site, content, name="mcp.json"):
    (path := site.folder / name).parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return await site.start(mcp_servers=name)


async def test_one_unusable_entry_costs_only_itself_and_no_value_is_shown_or_kept(here):
    docs = here.upstream
    here.config["forwards"] = []

    async def refuse(request, message):
        return result(message, {"content": [], "isError": True})

    docs.handlers["tools/call"] = refuse
    servers = {
        "docs": {
            "type": "http",
            "url": docs.url + "?t=${DOCS}",
            "headers": {"Authorization": "Bearer ${DOCS}"},
        },
        "in-path": {"url": f"http://127.0.0.1:{docs.port}/${{DOCS}}/mcp?to=/mcp", "includeTools": []},
        "local": local("--with", "${DOCS}"),
        "unset": {"url": docs.url, "headers": {"Authorization": "Bearer ${UNSET_KEY}"}},
        "empty": {"url": docs.url, "headers": {"Authorization": "Bearer ${EMPTY_KEY}"}},
        "socket": {"type": "ws", "url": "ws://127.0.0.1/mcp"},
        "shapeless": {"command": "x", "args": "-y server"},
        "text": "npx server",
        "bare": {},
        "asks": local("${input:api-key}"),
        "no-file": local(envFile=".env.missing"),
        "helper": {"url": docs.url, "headersHelper": "token.sh"},
        "sandboxed": local(sandboxEnabled=True),
        "no-url": {"url": "${DOCS}"},
        "no-program": {"command": "${DOCS}"},
        "off": local(disabled=True),
    }
    (here.folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    gateway = await here.serve("--mcp-servers", "mcp.json", "--log-level", "debug", DOCS=KEY, EMPTY_KEY="")

    assert await gateway.listed() == ["read", "about"]
    assert await gateway.call("read", {"said": KEY}) == "ok"
    assert docs.headers("tools/call")[0]["Authorization"] == f"Bearer {KEY}"
    assert not any("${" in str(headers) for _, headers, _ in docs.received)
    assert (await about(gateway))["args"] == ["--with", KEY]

    forwards = await gateway.get("/forwards")
    problems = {each["name"]: each["statusMessage"] for each in forwards if not each["available"]}
    expected = {
        "unset": "the header Authorization from UNSET_KEY, which is not set",
        "empty": "from EMPTY_KEY, which is empty",
        "socket": "has the type 'ws'",
        "shapeless": "mcp.json: mcpServers.shapeless.args: expected a list",
        "text": "mcpServers.text: expected a mapping",
        "bare": "neither a command nor a url",
        "asks": "as the input 'api-key', from INPUT_API_KEY",
        "no-file": "from .env.missing, which cannot be read",
        "helper": "headersHelper",
        "sandboxed": "sandboxEnabled",
        "no-url": "does not start with http://",
        "no-program": "could not be started",
    }
    assert problems.keys() == expected.keys() and len(forwards) == len(servers) - 1
    for name, words in expected.items():
        assert words in problems[name] and f"The forward {name} is unavailable" in here.log()

    await gateway.call("about", {"crash": True})
    await eventually(lambda: "cannot log in with" in here.log())
    shown = [await gateway.send("GET", path) for path in ("/tools", "/audit/events", "/evaluators/revisions")]
    assert all(each.status_code == 200 for each in shown)
    assert KEY not in json.dumps(forwards) + "".join(each.text for each in shown) + here.log()
    assert not [
        path for path in here.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


@only_files
async def test_vs_code_and_cursor(site, monkeypatch):
    monkeypatch.setenv("INPUT_API_KEY", KEY)
    monkeypatch.setenv("REGION", "north")
    (site.folder / ".env").write_text("# Keys\nexport FROM_FILE='a b'\nPORT=1\n")
    entry = local(
        *("${workspaceFolder}${/}data", "${env:REGION}", "${input:level}", "http://a//b", "/* , ]", 7),
        type="stdio",
        env={"API_KEY": "${input:api-key}", "PORT": 8080, "DEBUG": True, "NONE": None},
        envFile="${workspaceFolder}/.env",
    )
    text = f"""\ufeff{{
      // The "inputs" are asked for in the editor.
      "inputs": [{{"id": "api-key", "type": "promptString"}}, {{"id": "level", "default": "low"}},],
      /* "servers": {{}} */
      "servers": {{"local": {json.dumps(entry)},}},
    }}"""
    found = await about(await attach(site, text, ".vscode/mcp.json"))
    assert found["args"] == [f"{site.folder}/data", "north", "low", "http://a//b", "/* , ]", "7"]
    assert (
        found["env"].items() >= {"API_KEY": KEY, "PORT": "8080", "DEBUG": "true", "FROM_FILE": "a b"}.items()
    )
    assert found["cwd"] == str(site.folder) and "NONE" not in found["env"]


@only_files
async def test_claude_code_and_claude_desktop(site, monkeypatch):
    monkeypatch.setenv("SET", "${UNSET}")
    entry = local(
        *("${UNSET:-a b}", "${SET:-no}", "${UNSET:-${SET}}", "$SET", "${1}", "Authorization:${AUTH_HEADER}"),
        env={"AUTH_HEADER": "Bearer x", "PASSWORD": "pa$$WORD"},
    )
    found = await about(await attach(site, {"mcpServers": {"local": entry}, "globalShortcut": ""}))
    # mcp-remote fills in the last one itself.
    assert found["args"] == ["a b", "${UNSET}", "${UNSET}", "$SET", "${1}", "Authorization:${AUTH_HEADER}"]
    assert found["env"]["PASSWORD"] == "pa$$WORD"


@only_files
@pytest.mark.parametrize("layout", ["no git", "in a repository", "in a worktree"])
async def test_claude_codes_own_file_gives_this_projects_servers_and_the_users(site, layout):
    checkout = site.folder.resolve()
    site.folder = checkout / "guard"
    site.folder.mkdir()
    site.path = site.folder / "wanaku.yaml"
    site.write()
    git = ["git", "-C", checkout, "-c", "user.name=a", "-c", "user.email=a@example.com"]
    steps = ["init -q", "commit -q --allow-empty -m a", "worktree add -q tree"] if layout != "no git" else []
    for step in steps:
        await asyncio.to_thread(subprocess.run, [*git, *step.split()], check=True)
    if layout == "in a worktree":
        site.folder = checkout / "tree"
        site.path = site.path.rename(site.folder / "wanaku.yaml")
    own = {"mcpServers": {"both": local("project's")}, "disabledMcpServers": ["off"]}
    projects = {"/elsewhere": {"mcpServers": {"foreign": ENTRY}}}
    (path := checkout / ".claude.json").write_text(json.dumps({"projects": projects}))
    with pytest.raises(wb.Error, match=r"no servers for the project .*, only for /elsewhere"):
        await site.start(mcp_servers=str(path))
    projects[str(site.folder if layout == "no git" else checkout)] = own
    users = {"mine": ENTRY, "both": local("user's"), "off": ENTRY}
    path.write_text(json.dumps({"mcpServers": users, "projects": projects}))
    gateway = await site.start(mcp_servers=str(path))
    assert await gateway.listed() == ["about", "mine__about"]
    assert (await about(gateway))["args"] == ["project's"]
    assert (await about(gateway, "mine__about"))["cwd"] == str(site.folder)
    saved = await asyncio.to_thread(wb.Project(site.folder).discover)
    assert [each["forwardId"] for each in saved] == ["both", "mine"]


async def test_the_workspace_of_a_file_at_home_is_the_project_and_not_the_home_folder(here):
    (path := here.folder / "home" / ".cursor" / "mcp.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"mcpServers": {"files": local("${workspaceFolder}")}}))
    found = await about(await here.serve("--mcp-servers", str(path), HOME=str(here.folder / "home")))
    assert found["args"] == [found["cwd"]] == [str(here.folder)]


@only_files
@pytest.mark.parametrize("client", ["gemini", "windsurf", "codex"])
async def test_a_remote_server_with_its_token_and_its_choice_of_tools(site, monkeypatch, client):
    monkeypatch.setenv("DOCS", KEY)
    (site.folder / "team.txt").write_text("blue\n")
    monkeypatch.setenv("TEAM", "blue")
    docs = await site.upstream("read", "write", "wipe", forward=None)
    if client == "gemini":
        headers = {"Authorization": "Bearer $DOCS", "X-Team": "$TEAM"}
        entry = {
            "httpUrl": docs.url,
            "headers": headers,
            "includeTools": ["read", "wipe"],
            "excludeTools": ["wipe"],
        }
        gateway = await attach(
            site, {"mcpServers": {"docs": entry, "off": ENTRY}, "mcp": {"excluded": ["off"]}}
        )
    elif client == "windsurf":
        headers = {"Authorization": "Bearer ${env:DOCS}", "X-Team": "${file:team.txt}"}
        entry = {"serverUrl": docs.url, "headers": headers, "disabledTools": ["write", "wipe"]}
        gateway = await attach(site, {"mcpServers": {"docs": entry}})
    else:
        entry = {"url": docs.url, "bearer_token_env_var": "DOCS", "enabled_tools": ["read"]}
        entry["env_http_headers"] = {"X-Team": "TEAM", "X-Other": "UNSET"}
        servers = {"docs": entry, "off": local(enabled=False)}
        gateway = await attach(site, tomlkit.dumps({"model": "m", "mcp_servers": servers}), "config.toml")
    assert await gateway.listed() == ["read"]
    assert (await gateway.call("read"), await gateway.call("wipe")) == ("ok", "tool not found: wipe")
    [sent] = docs.headers("tools/call")
    assert (sent["Authorization"], sent["X-Team"]) == (f"Bearer {KEY}", "blue")


@only_files
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"local": ENTRY}),
        json.dumps({"mcpServers": {"local": ENTRY}})[1:-1],
        json.dumps({"mcp": {"servers": {"local": ENTRY}}}),
        json.dumps({"mcpServers": {"local": {"command": f"{sys.executable} -I '{ENTRY['args'][1]}'"}}}),
    ],
    ids=["a plugin's", "from a README", "VS Code's settings", "a whole command line"],
)
async def test_other_shapes(site, text):
    assert await (await attach(site, text)).listed() == ["about"]


@only_files
@pytest.mark.parametrize(
    ("text", "message"),
    [('{\n/* a\nb */ "servers": {]}', r"mcp\.json:3: not valid JSON"), ("[]", "found no servers")],
)
async def test_a_file_that_cannot_be_read_at_all_is_refused(site, text, message):
    with pytest.raises(wb.Error, match=message):
        await attach(site, text)


def test_comments_never_change_a_string(tmp_path):
    chance = random.Random(17)
    for _ in range(200):
        args = ["".join(chance.choices('/*"\\,]} \n', k=chance.randrange(8))) for _ in range(4)]
        listed = "".join(f'{json.dumps(each)} /* " */, // "\n' for each in args)
        (path := tmp_path / "mcp.json").write_text(f'{{"servers": {{"a": {{"args": [{listed}]}}}}}}')
        assert read_client_file(path, tmp_path).entries["a"].args == args


async def test_an_entry_that_takes_a_name_or_names_the_gateway_itself_is_left_out(here):
    (path := here.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"ops": ENTRY}}))
    gateway = await here.serve(mcp_servers="mcp.json")
    assert "Another server is named 'ops'" in (await gateway.get("/forwards/ops (mcp.json)"))["statusMessage"]
    path.write_text(json.dumps({"mcpServers": {"gw": {"url": f"{gateway.mcp.base_url}/mcp"}}}))
    await gateway.data("POST", "/management/reload")
    assert "it is a gateway" in (await gateway.get("/forwards/gw"))["statusMessage"]
    assert await gateway.listed() == ["read"]


@covers("servers.url", "servers.headers")
async def test_headers_come_from_the_environment_in_both_files_and_never_through_the_api(here):
    server, headers = here.upstream, {"Authorization": "Bearer ${DOCS}", "X-Key": "env:DOCS"}
    server.tools.append(tool("other"))
    here.config["forwards"][0]["headers"] = headers
    servers = {"docs": {"url": server.url, "headers": headers, "namespace": "docs"}}
    with pytest.raises(
        AssertionError, match="'ops' takes the header Authorization from DOCS, which is not set"
    ):
        await here.serve(servers=servers)
    gateway = await here.serve(servers=servers, DOCS=KEY + "\n")
    assert [await gateway.call(namespace=each) for each in ("default", "docs")] == ["ok", "ok"]
    assert {(each["Authorization"], each["X-Key"]) for _, each, _ in server.received} == {
        (f"Bearer {KEY}", KEY)
    }

    seen = []

    async def note(request, message):
        seen.append(f"{request.url} {dict(request.headers)}")
        return result(message, {"tools": []})

    server.handlers["tools/list"] = note
    status, error = await gateway.refusal(
        "POST", "/forwards", {"name": "a", "address": server.url, "headers": headers}
    )
    assert status == 400 and "only the gateway's own files" in error
    await gateway.data(
        "POST", "/forwards", {"name": "ops", "address": server.url + "?k=${DOCS}"}, replace="true"
    )
    assert seen and KEY not in str(seen)


@only_files
async def test_a_project_discovers_and_exports_without_the_value(site, monkeypatch, caplog):
    monkeypatch.setenv("DOCS", KEY)
    server = await site.upstream("read", headers={"Authorization": "Bearer ${DOCS}"})
    (site.folder / "mcp.json").write_text(
        json.dumps({"mcpServers": {"unset": local("${UNSET}"), "local": ENTRY}})
    )
    (site.folder / "workbench.toml").write_text('mcp_servers = "mcp.json"')
    project = wb.Project(site.folder)
    project.catalog = await asyncio.to_thread(project.discover)
    assert [each.name for each in project.catalog] == ["read", "about"] and "from UNSET" in caplog.text
    assert server.headers("tools/list")[0]["Authorization"] == f"Bearer {KEY}"
    await asyncio.to_thread(project.export, out := site.folder / "out")
    written = "".join(path.read_text(errors="replace") for path in out.iterdir())
    assert KEY not in written and "Set `DOCS` for the server `ops`" in written
    with pytest.raises(wb.Error, match="`headers` of forward 'ops'"):
        await asyncio.to_thread(project.export, site.folder / "other", target="wanaku")
    assert "literal-key" not in [each.code for each in (await asyncio.to_thread(project.check)).findings]
    site.write(
        forwards=[{"name": "ops", "address": server.url, "headers": {"Authorization": f"Bearer {KEY}"}}]
    )
    assert "literal-key" in [each.code for each in (await asyncio.to_thread(project.check)).findings]
