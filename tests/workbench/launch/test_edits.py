from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

import workbench as wb
from gateway.files import write_atomic
from tests.support.launches import READ, blocking, eventually, rpc, without_servers
from workbench.launch.reload_pause import pausing_reloads


@pytest.fixture
def project(tmp_path):
    project = without_servers(tmp_path)
    project.evaluators["safety-gate"].action = project.actions.put("own", js=blocking("first"))
    return project


def test_saved_edits_are_rebuilt_and_broken_ones_change_nothing(project):
    with project.serve() as gw:
        assert gw.send(READ).message.endswith("first") and gw.drift() == []

        project.actions.put("own", js="export function evaluate( {")
        project.set_posture(mode="audit")
        eventually(lambda: "action.js:1" in gw.logs())
        assert gw.send(READ).message.endswith("first")
        assert gw.drift() == [
            "Evaluator 'safety-gate' runs another version of its action, actions/dist/own_action.wasm.",
            "The section 'governance' differs.",
        ]
        assert gw.api.reload()["problems"]

        project.set_posture(mode=None)
        project.actions.put("own", js=blocking("second"))
        eventually(lambda: gw.send(READ).message.endswith("second"))

        good = project.file.path.read_text()
        project.file.path.write_text(good + "evaluatros: []\n")
        eventually(lambda: "evaluatros" in gw.logs())
        assert "The files are invalid" in repr(gw) and gw.send(READ).outcome == "block"

        project.file.path.write_text(good.replace("effect: allow", "effect: deny"))
        eventually(lambda: gw.send(READ).outcome == "denied")
        assert gw.drift() == []


def test_deploying_and_rolling_back_by_hand(project):
    with project.serve(reload=False) as gw:
        first = gw.revision
        project.evaluators["safety-gate"].prompt = "Another prompt."
        project.actions.put("own", js=blocking("second"))
        assert gw.drift()[0] == "Evaluator 'safety-gate' differs in engine.prompt."
        assert gw.send(READ).message.endswith("first")

        assert gw.deploy() == first + 1 and gw.send(READ).message.endswith("second") and gw.drift() == []
        assert "\n-Another prompt.\n" in gw.revision_diff(first)
        assert gw.rollback(first) == first + 2 and gw.send(READ).message.endswith("first")
        assert len(gw.drift()) == 2
        assert gw.deploy() == first + 3 and gw.send(READ).message.endswith("second")

        project.actions.put("own", js="export function evaluate( {")
        with pytest.raises(wb.Error, match=r"action\.js:1"):
            gw.deploy()
        project.actions.put("own", js=blocking("second"))
        gw.rollback(first)

    with project.serve() as gw:
        assert gw.send(READ).message.endswith("second")
        assert [revision["id"] for revision in gw.revisions()] == [6, 5, 4, 3, 2, 1]


def test_an_edit_typed_during_the_gateways_build_is_not_applied(project):
    with project.serve() as gw:
        slow_to_load = "\nfor (globalThis.turn = 0; globalThis.turn < 3e7; globalThis.turn++);"
        project.actions.put("own", js=blocking(uuid4().hex) + slow_to_load)
        eventually(lambda: "Loading the module" in gw.logs())
        with pausing_reloads(project.root):
            pass
        eventually(lambda: "edited in the Studio" in gw.logs())
        assert gw.send(READ).message.endswith("first") and not gw.reloads


@pytest.mark.parametrize("name", ["wanaku.yaml", "workbench.toml"])
def test_a_file_that_is_empty_in_the_middle_of_a_save_changes_nothing(project, name):
    text = (path := project.root / name).read_text()
    with project.serve() as gw:
        revision = gw.revision
        for blank in ("", "\n"):
            path.write_text(blank)
            eventually(lambda: gw.api.request("GET", "/management/reload")["problems"])
            [drift] = gw.drift()
            assert f"{name}: it is empty" in drift and gw.revision == revision
            path.write_text(text)
            eventually(lambda: not gw.api.request("GET", "/management/reload")["problems"])
        eventually(lambda: "The files are valid again" in gw.logs())

        path.write_text("")
        gw.deploy()
        assert gw.drift() == []


def test_no_edit_lets_a_client_without_a_key_back_in(project, monkeypatch):
    monkeypatch.setenv("ANA_KEY", key := uuid4().hex)
    (settings := project.root / "workbench.toml").unlink()
    with project.serve() as gw:

        def admits(**headers):
            return rpc(gw.mcp_url(), READ, **headers).status_code != 401

        for remove in (
            project.undo,
            lambda: project.remove_caller("ana"),
            lambda: settings.write_text("# The first line of a slow save.\n"),
        ):
            project.add_caller("ana", "ANA_KEY")
            eventually(lambda: admits(x_workbench_key=key) and not admits())
            remove()
            eventually(lambda: not admits(x_workbench_key=key))
            assert "last caller was removed" in rpc(gw.mcp_url(), READ).text
        [drift] = gw.drift()
        assert "every client is refused" in drift and drift in gw.logs()
        assert gw.send(READ).message.endswith("first")

    with project.serve() as gw:
        assert admits()


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_a_server_that_never_answers_holds_up_no_later_edit(project, is_asked_for):
    (settings := project.root / "workbench.toml").write_text("[limits]\nconnect_timeout_ms = 600000\n")
    silent = "[servers.silent]\ncommand = '{python}'\nargs = ['-c', 'open(0).read()']\n"
    with project.serve(reload=not is_asked_for) as gw, ThreadPoolExecutor() as pool:
        write_atomic(settings, (before := settings.read_text()) + silent)
        asking = pool.submit(gw.api.reload) if is_asked_for else None
        eventually(lambda: "Waiting for the forward silent" in gw.logs())

        project.file.path.write_text(project.file.path.read_text().replace("effect: allow", "effect: deny"))
        if asking:
            assert gw.api.reload()["changed"] and not asking.done()
        eventually(lambda: gw.send(READ).outcome == "denied")
        assert "is unavailable" not in gw.logs()

        settings.write_text(before)
        assert not gw.api.reload()["problems"]
        assert not asking or "forwards" in asking.result()["changed"]
