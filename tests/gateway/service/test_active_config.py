"""Startup, restart and reload."""

import json

import pytest

from gateway.model.errors import Error
from tests.support.services import OPEN, evaluator, llm, only_files

DENY = {
    "rules": [{"id": "no", "effect": "deny", "selectors": {"operation": "tools/call"}, "message": "denied"}]
}
BROKEN_POLICY = {"rules": [{"id": "no", "effect": "deny", "selectors": {}}]}


async def test_a_restart_keeps_a_hot_update_until_the_files_change(site):
    site.write(evaluators=[site.blocker("file")])
    gateway = await site.restart(await site.start())
    assert await gateway.history() == [(1, "active")]

    await gateway.put(site.blocker("hot"))
    site.write(audit={"max_records": 50})
    gateway = await site.restart(gateway)
    assert await gateway.says("hot")

    site.blocker("rebuilt", file="file")
    gateway = await site.restart(gateway)
    assert await gateway.says("rebuilt")

    site.write(evaluators=[])
    gateway = await site.restart(gateway)
    assert await gateway.get("/evaluators") == []
    origins = [each["origin"] for each in await gateway.get("/evaluators/revisions")]
    assert origins == ["startup", "startup", "api", "startup"]


async def test_a_revision_runs_its_own_bytes_whatever_became_of_the_file(site):
    gateway = await site.start()
    await gateway.put(site.blocker("first", file="action"))
    await gateway.put(site.blocker("second", file="action"))
    (site.folder / "action.wasm").unlink()
    gateway = await site.restart(gateway)
    assert await gateway.says("second")
    await gateway.data("POST", "/evaluators/revisions/1/activate")
    assert await gateway.says("first")


@only_files
async def test_a_damaged_copy_of_a_component_is_never_run(site):
    gateway = await site.start()
    await gateway.put(site.blocker("first", file="action"))
    [copy] = (site.folder / "state" / "evaluator-components").iterdir()
    copy.write_bytes((site.folder / site.blocker("swapped")["processor"]["path"]).read_bytes())
    gateway = await site.restart(gateway)
    assert await gateway.says("first")
    site.blocker("second", file="action")
    with pytest.raises(Error, match=r"stored revision 1.*lost or damaged"):
        await site.restart(gateway)


@only_files
async def test_the_files_have_wanakus_shape(site):
    await site.upstream("read")
    site.write(evaluators=[site.blocker("file")], action_policy=DENY)
    await site.start()
    read = lambda name: json.loads((site.folder / "state" / f"{name}.json").read_text())  # noqa: E731
    for name, key in (("evaluator-revisions", "evaluators"), ("action-policy-revisions", "policy")):
        assert (list(read(name)["revisions"][0]), read(name)["active_id"]) == (["metadata", key], 1)
    assert read("registry").keys() >= {"tools", "resources", "prompts", "namespaces", "forwards"}
    assert read("registry")["tools"][0]["forwardId"] == "ops"


@pytest.mark.parametrize(
    ("sections", "reason", "place"),
    [
        ({"evaluators": [evaluator("missing.wasm")]}, "configuration_invalid", "evaluators.0.processor.path"),
        ({"evaluators": [{"name": "half"}]}, "configuration_invalid", "evaluators.0.trigger"),
        ({"llm_connections": [{"name": "half"}]}, "connection_configuration_invalid", "llm_connections.0"),
    ],
)
async def test_invalid_evaluators_stop_startup_or_refuse_calls(site, sections, reason, place):
    await site.upstream()
    gateway = await site.start()
    await gateway.put(evaluator(site.action("lenient")))
    site.write(**sections)
    with pytest.raises(Error, match=rf"evaluator startup failed: {reason}\n.*wanaku.yaml:\d+: {place}"):
        await site.restart(gateway)

    site.write(
        evaluator_startup_failure="deny", governance={"default": OPEN["default"] | {"on_failure": "allow"}}
    )
    gateway = await site.start()
    assert await gateway.call() == f"evaluator: {reason}"
    status = await gateway.get("/evaluators/status")
    assert (status["state"], status["reason_code"], status["revision_id"]) == ("invalid", reason, None)
    await gateway.refusal("PUT", "/evaluators", {"evaluators": [evaluator("missing.wasm")]})
    assert await gateway.call() == f"evaluator: {reason}"
    await gateway.put(site.blocker("mended"))
    assert await gateway.says("mended")


async def test_an_invalid_policy_denies_unless_a_stored_one_can_stay(site):
    site.write(action_policy=BROKEN_POLICY)
    gateway = await site.start()
    assert await gateway.call() == "The action policy is unavailable."
    await gateway.data("PUT", "/action-policies", DENY)
    assert await gateway.call() == "denied"
    assert await (await site.restart(gateway)).call() == "denied"


async def test_a_gateway_starts_without_a_file_and_then_refuses_calls(site):
    site.path.unlink()
    assert await (await site.start()).call() == "No governance policy permits this action."


async def test_a_reload_applies_every_section_and_names_what_it_cannot(site):
    gateway = await site.start()
    await site.upstream("read")
    model = await site.model()
    site.write(
        evaluators=[site.blocker("edited", engine=llm())],
        action_policy={"rules": []},
        governance={"default": {"no_match": "allow", "on_failure": "allow"}},
        audit={"max_records": 5},
    )
    (site.folder / "workbench.toml").write_text("[limits]\nfuel = 5\nmodel_timeout_ms = 9000\n")
    reloaded = await gateway.service.reload()
    assert set(reloaded.changed) == {
        "evaluators",
        "action_policy",
        "governance",
        "connections",
        "audit",
        "forwards",
    }
    assert reloaded.needs_restart == ("limits.fuel", "audit.max_records")
    assert await gateway.says("edited") and model.prompts
    assert await gateway.listed() == ["read"]
    assert (await gateway.data("POST", "/management/reload"))["changed"] == []
    assert gateway.service.reloader.drift() == [
        f"{key} needs a new launch." for key in reloaded.needs_restart
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda site: site.path.write_text("evaluators: [unclosed"),
        lambda site: site.path.unlink(),
        lambda site: site.write(action_policy=DENY, evaluators=[evaluator("missing.wasm")]),
        lambda site: site.write(action_policy=BROKEN_POLICY, evaluators=[site.blocker("new")]),
        lambda site: (site.folder / "working.wasm").write_bytes(b"\0asm half written"),
    ],
)
async def test_a_broken_edit_changes_nothing_and_is_reported(site, edit):
    site.write(evaluators=[site.blocker("working")])
    gateway = await site.start()
    edit(site)
    await gateway.service.reload()
    assert "wanaku.yaml" in (await gateway.get("/management/reload"))["problems"][0]
    assert await gateway.says("working")
    assert await gateway.history() == [(1, "active")]


@pytest.mark.parametrize("section", ["evaluators", "action_policy"])
async def test_deleting_a_section_empties_it_on_reload_but_not_on_restart(site, section, caplog):
    await site.upstream()
    content = {"evaluators": [site.blocker("denied")], "action_policy": DENY}[section]
    site.write(**{section: content})
    gateway = await site.start()
    site.write(**{section: None})
    gateway = await site.restart(gateway)
    assert await gateway.says("denied")
    assert f"no '{section}', so stored revision 1 is in force" in caplog.text
    for written in (content, None):
        site.write(**{section: written})
        await gateway.service.reload()
    assert await gateway.call() == "ok"


async def test_an_edit_cannot_take_a_connection_from_under_a_hot_update(site):
    await site.model()
    gateway = await site.start()
    await gateway.put(site.blocker("hot", engine=llm()))
    site.write(llm_connections=None)
    assert "stored revision 1" in (await gateway.service.reload()).problems[0]
    assert await gateway.says("hot")


async def test_only_a_forced_reload_of_unchanged_files_undoes_a_hot_update(site):
    site.write(evaluators=[site.blocker("file")])
    gateway = await site.start()
    await gateway.put(site.blocker("hot"))
    await gateway.service.reload()
    assert await gateway.says("hot")
    await gateway.data("POST", "/management/reload", force="true")
    assert await gateway.says("file")


@only_files
async def test_audit_variables_override_the_file(site, monkeypatch):
    monkeypatch.setenv("WANAKU_AUDIT_MAX_RECORDS", "3")
    monkeypatch.setenv("WANAKU_AUDIT_CAPTURE_PAYLOADS", "1")
    gateway = await site.start()
    for number in range(3):
        await gateway.call(arguments={"number": number})
    page = await gateway.get("/audit/events")
    assert (page["total"], page["events"][0]["payload"]["params"]["arguments"]) == (3, {"number": 2})
    monkeypatch.setenv("WANAKU_AUDIT_MAX_RECORDS", "many")
    with pytest.raises(Error, match="WANAKU_AUDIT_MAX_RECORDS"):
        await site.restart(gateway)
