"""Operating a gateway from the Studio, in Chromium on a real JupyterLab."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, MCPError
from playwright.sync_api import expect

import workbench as wb
from tests.support.launches import rpc
from tests.support.studio_page import button, open_tab, show
from workbench.launch.process import last_recorded

MARKUP = "<img src=x onerror=window.injected=1>$x^2$"


@pytest.fixture
def project(lab_project):
    return lab_project


def mcp_url(project):
    return f"http://127.0.0.1:{last_recorded(project.root).ports['mcp']}/mcp"


def test_launch_see_a_clients_call_save_it_and_roll_back(lab, project):
    async def restart(url):
        async with Client(url) as client:
            try:
                await client.call_tool("restart-database", {"target": MARKUP})
            except MCPError as error:
                return error.code

    def call_from_outside(url):
        with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop.
            return pool.submit(asyncio.run, restart(url)).result()

    studio = show(lab, project, "start='gateway'")
    button(studio, "Start").click()
    expect(button(studio, "Connect an agent").or_(studio.get_by_role("alert"))).to_be_visible()
    assert studio.get_by_role("alert").all_inner_texts() == []
    button(studio, "Connect an agent").click()
    button(studio, "Copy").click()
    expect(button(studio, "Copied")).to_be_visible()
    [server] = json.loads(lab.page.evaluate("navigator.clipboard.readText()"))["mcpServers"].values()
    assert call_from_outside(server["url"]) == -32001

    open_tab(studio, "Traffic")
    call = (
        studio.get_by_role("list", name="Live calls")
        .get_by_role("listitem")
        .filter(has_text="restart-database")
    )
    expect(call).to_contain_text(MARKUP)
    studio.get_by_role("button", name="as a case").click()
    expect(call).to_contain_text("saved")
    assert [each.request.arguments for each in project.cases if not each.expect] == [{"target": MARKUP}]

    open_tab(studio, "Prompt")
    studio.get_by_role("textbox", name="Prompt").fill("- green: restart")
    expect(studio.get_by_text("Gateway differs from the files")).to_be_visible()
    assert call_from_outside(server["url"]) == -32001
    open_tab(studio, "Gateway")
    button(studio, "Show the difference as source").click()
    expect(studio.locator(".diff .added")).to_have_text("+- green: restart")
    button(studio, "Deploy").dblclick()
    button(studio, "Diff of revision 1").click()
    assert studio.get_by_role("alert").all_inner_texts() == []
    expect(studio.get_by_role("list", name="Revisions")).to_contain_text("green: restart")
    assert call_from_outside(server["url"]) is None

    button(studio, "Roll back to revision 1").click()
    expect(studio.get_by_text("is a rollback to revision 1")).to_contain_text("until you press Deploy.")
    assert call_from_outside(server["url"]) == -32001
    assert project.evaluators["safety-gate"].prompt == "- green: restart"
    button(studio, "Stop").click()
    expect(studio.get_by_text("This notebook runs no gateway")).to_be_visible()
    expect(studio.get_by_text("is separate, and does not show here")).to_be_visible()
    expect(studio.get_by_text("with every saved edit that was not yet deployed")).to_be_visible()

    (project.root / "workbench.toml").write_text("[broken")
    expect(studio.get_by_text("listed once the files are mended")).to_be_visible()
    expect(studio.get_by_text("There is none")).to_have_count(0)
    open_tab(studio, "Agents")
    expect(studio.get_by_text("listed once the files are mended")).to_be_visible()


def test_an_agents_recipe_is_shown_and_installed(lab, project, tmp_path):
    (project.root / "workbench.toml").write_text(
        '[callers.ana]\nkey = "env:ANA"\n[callers.bo]\nkey = "env:BO"\n'
    )
    variables = {"ANA": "a-key-for-ana" * 2, "BO": "a-key-for-bo" * 2, "CODEX_HOME": str(tmp_path)}
    studio = lab.studio(
        f"import os, workbench as wb\nos.environ.update({variables!r})\n"
        f"gw = wb.Project({project.root.name!r}).serve()\n"
        "studio = wb.Studio(gw.project, start='agents')\nstudio"
    )
    studio.get_by_label("Agent", exact=True).select_option("Cursor")
    expect(studio.get_by_text("has not met the real Cursor")).to_be_visible()
    studio.get_by_label("Agent", exact=True).select_option("Codex")
    studio.get_by_label("Caller", exact=True).select_option("bo")
    expect(shown := studio.get_by_label("config.toml")).to_contain_text('X-Workbench-Key = "BO"')
    button(studio, "Write these files").click()
    expect(studio.get_by_text("Wrote ")).to_be_visible()
    assert (tmp_path / "config.toml").read_text().strip() == shown.inner_text()
    assert "a-key-for" not in studio.inner_text()
    lab.run("gw.close()")


def test_an_audited_call_shows_what_enforcing_would_do_and_can_keep_its_secret(lab, project):
    sql = "select 1 where password='x'' ; drop table orders --'"
    project.set_posture(mode="audit", audit_level="full")
    studio = lab.studio(
        f"import workbench as wb\nproject = wb.Project({project.root.name!r})\ngw = project.serve()\n"
        f"gw.send(wb.call('run-query', {{'sql': {sql!r}}}))\n"
        "studio = wb.Studio(project, start='traffic')\nstudio"
    )
    call = studio.get_by_role("list", name="Live calls").get_by_role("listitem")
    expect(call).to_contain_text("enforced: block")
    studio.get_by_role("button", name="as a case").click()
    expect(studio.get_by_text("where the original gave block")).to_be_visible()
    [saved] = [each for each in project.cases if each.unproven]
    assert "orders" not in saved.request.arguments["sql"] + studio.inner_text()

    studio.get_by_role("button", name="Keep the original secrets").click()
    expect(studio.get_by_text("where the original gave block")).to_have_count(0)
    kept = project.cases[saved.name]
    assert (kept.request.arguments, kept.unproven) == ({"sql": sql}, "")
    assert "orders" not in studio.inner_text()
    lab.run("gw.close()")


def test_a_call_that_waits_appears_by_itself_and_is_approved_or_denied(lab, project):
    project.rules = [
        {
            "id": "people",
            "effect": "ask",
            "selectors": {"tools": ["get-status"]},
            "ask": {"wait_seconds": 120},
        }
    ]
    studio = lab.studio(
        f"import workbench as wb\nproject = wb.Project({project.root.name!r})\ngw = project.serve()\n"
        "studio = wb.Studio(project)\nstudio"
    )
    url = mcp_url(project)
    card = studio.get_by_role("listitem", name="Approval of get-status")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(rpc, url, wb.call("get-status", {"service": f"{MARKUP}\u202e"}))
        button(studio, "1 call to approve").click()
        expect(card).to_contain_text(MARKUP + r"\u202e")
        button(card, "Approve").click()
        assert "result" in waiting.result().json()

        waiting = pool.submit(rpc, url, wb.call("get-status", {"service": "db", "password": "x; and more"}))
        expect(button(card, "Approve with parts hidden")).to_be_visible()
        expect(card).not_to_contain_text("and more")
        button(card, "Reveal").click()
        expect(card).to_contain_text("x; and more")
        button(card, "Deny").click()
        assert "A person has refused" in waiting.result().text
    expect(card).to_have_count(0)
    lab.run("gw.close()")


def test_live_calls_wait_for_the_pointer_and_nothing_is_said_to_run_after_a_restart(lab, project):
    def call(service):
        rpc(mcp_url(project), wb.call("get-status", {"service": service}))

    studio = lab.studio(
        f"import workbench as wb\ngw = wb.Project({project.root.name!r}).serve()\n"
        "studio = wb.Studio(gw.project, start='traffic')\nstudio"
    )
    call("aimed")
    expect(save := button(studio, "Save call 1 as a case")).to_be_enabled()
    save.hover()
    call("padding " * 30 + "later")
    expect(button(studio, "Show 1 new call")).to_be_visible()
    lab.page.mouse.down()
    lab.page.mouse.up()
    expect(studio.get_by_text("Saved as the case")).to_be_visible()
    assert [each.request.arguments for each in project.cases if not each.expect] == [{"service": "aimed"}]

    studio.get_by_label("Filter calls").fill("later")
    open_tab(studio, "Gateway")
    open_tab(studio, "Traffic")
    expect(studio.get_by_role("list", name="Live calls").get_by_role("listitem")).to_have_count(1)
    expect(studio.get_by_label("Filter calls")).to_have_value("later")
    expect(studio.get_by_role("heading", name="Traffic: 2 decisions")).to_be_visible()

    open_tab(studio, "Gateway")
    expect(said := studio.get_by_text(re.compile("Gateway running|runs the files"))).to_have_count(2)
    lab.restart()
    expect(said).to_have_count(0)
    expect(button(studio, "Deploy")).to_have_count(0)
    studio = show(lab, project, "start='gateway'")
    expect(studio.locator(".sign")).to_have_text("No gateway here")
