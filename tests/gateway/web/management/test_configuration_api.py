import asyncio
import base64
import os

import pytest

from tests.support.guests import TOOL_NAME, TRAP, when
from tests.support.services import evaluator, llm, only_files

RULE = {"id": "no", "effect": "deny", "selectors": {"operation": "tools/call"}, "message": "denied"}


async def test_update_and_roll_back(site):
    gateway = await site.start()
    assert await gateway.refusal("GET", "/evaluators/revisions/active") == (404, "no active revision")
    first = await gateway.put(site.blocker("first"), expected_revision=0)
    assert await gateway.get("/evaluators") == first["evaluators"] == [evaluator("first.wasm")]
    await gateway.put(site.blocker("second"))
    assert await gateway.says("second")

    back = await gateway.data("POST", "/evaluators/revisions/1/activate", {"expected_revision": 2})
    assert (back["revision"]["id"], back["revision"]["checksum"]) == (3, first["revision"]["checksum"])
    assert await gateway.get("/evaluators/revisions/active") == back
    assert await gateway.history() == [(3, "active"), (2, "superseded"), (1, "superseded")]
    assert await gateway.says("first")
    stored = await gateway.get(f"/evaluators/components/{back['components']['first.wasm']}")
    assert base64.b64decode(stored["wasm"]) == (site.folder / "first.wasm").read_bytes()


async def test_of_updates_that_expect_the_same_revision_exactly_one_wins(site):
    gateway = await site.start()
    for revision in range(10):
        bodies = [{"evaluators": [site.blocker(name)], "expected_revision": revision} for name in "abcd"]
        answers = await asyncio.gather(*(gateway.send("PUT", "/evaluators", body) for body in bodies))
        statuses = [answer.status_code for answer in answers]
        assert sorted(statuses) == [200, 409, 409, 409]
        assert await gateway.call() == f"blocked by evaluator gate: {'abcd'[statuses.index(200)]}"
    assert answers[statuses.index(409)].json()["error"] == "expected active revision 9, but current is 10"


@only_files
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "invalid evaluators config: evaluators: this key is required"),
        ("", 400, "evaluators: this key is required"),
        ("[]", 400, "expected a mapping"),
        ("{", 400, "not valid JSON"),
        (b"\xff", 400, "not valid JSON"),
        ('{"evaluators": [], "evaluators": []}', 400, "repeated"),
        pytest.param("[" * 10_000 + "]" * 10_000, 400, "nested deeper", id="deep"),
        pytest.param(" " * (2**20 + 1), 413, "larger than", id="large"),
        ({"evaluators": [], "expected_revision": "1"}, 400, "expected_revision"),
        ({"evaluators": [], "llm": {}}, 400, "llm: this key is not accepted"),
        (
            {"evaluators": [evaluator("a") | {"trigger": {"method": "m", "namepsace": "n"}}]},
            400,
            "'namespace'",
        ),
        ({"evaluators": [evaluator("a", engine=llm() | {"api_key": "k"})]}, 400, "llm_connections"),
    ],
)
async def test_a_malformed_update_stores_nothing(site, body, status, cause):
    gateway = await site.start()
    found, error = await gateway.refusal("PUT", "/evaluators", body)
    assert (found, cause in error) == (status, True), error
    assert await gateway.history() == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "gate"}, "duplicate evaluator name: 'gate'"),
        ({"engine": llm() | {"connection": "other"}}, "evaluator 'second': unknown llm connection 'other'"),
        ({"engine": llm() | {"result_schema": {"type": 1}}}, "evaluator 'second': result schema compilation"),
        (
            {"processor": {"path": "missing.wasm"}},
            "evaluator 'second': WASM compilation failed for missing.wasm",
        ),
        (
            {"processor": {"path": "wanaku.yaml"}},
            "evaluator 'second': WASM compilation failed for wanaku.yaml",
        ),
        ({"processor": {"path": "pipe"}}, "evaluator 'second': WASM compilation failed for pipe"),
        ({"processor": {"path": "nul\0"}}, "evaluator 'second': WASM compilation failed"),
    ],
)
async def test_a_rejected_update_is_recorded_and_changes_nothing(site, change, cause):
    os.mkfifo(site.folder / "pipe")
    await site.model()
    gateway = await site.start()
    await gateway.put(site.blocker("working"))
    body = {"evaluators": [site.blocker("new"), site.blocker("new", name="second") | change]}
    status, error = await gateway.refusal("PUT", "/evaluators", body)
    assert (status, error.startswith(f"configuration rejected: {cause}")) == (422, True), error
    rejected = (await gateway.get("/evaluators/revisions/2"))["revision"]
    assert (rejected["status"], rejected["activated_at"]) == ("rejected", None)
    assert rejected["failure_reason"].startswith(cause)
    assert await gateway.says("working")


async def test_the_order_of_refusals(site):
    gateway = await site.start()

    async def status(method, path, body):
        return (await gateway.refusal(method, path, body))[0]

    stale = {"expected_revision": 5}
    assert await status("PUT", "/evaluators", {"evaluators": [evaluator("late.wasm")], **stale}) == 409
    assert await gateway.history() == []
    assert await status("PUT", "/evaluators", {"evaluators": [evaluator("late.wasm")]}) == 422
    assert (
        await status("PUT", "/evaluators", {"evaluators": [evaluator("late.wasm", name="")], **stale}) == 422
    )
    assert await status("POST", "/evaluators/revisions/9/activate", "{") == 400
    assert await status("POST", "/evaluators/revisions/9/activate", stale) == 404
    assert await status("POST", "/evaluators/revisions/2/activate", stale) == 409
    assert await status("POST", "/evaluators/revisions/1/activate", None) == 422
    site.blocker("late")
    await gateway.data("POST", "/evaluators/revisions/1/activate")
    assert await gateway.says("late")


async def test_the_action_policy_has_revisions_of_its_own(site):
    gateway = await site.start()
    await gateway.put()
    assert await gateway.refusal("GET", "/action-policies") == (404, "no action policy revision found")
    first = await gateway.data(
        "PUT", "/action-policies", {"policy": {"rules": [RULE]}, "expected_revision": 0}
    )
    assert (first["revision"]["id"], first["policy"]["rules"][0]["predicates"]) == (1, [])
    for body, status in (
        ({}, 400),
        ({"policy": {"rules": [RULE, RULE]}}, 422),
        ({"policy": {}, "expected_revision": 0}, 409),
    ):
        assert (await gateway.refusal("PUT", "/action-policies", body))[0] == status
    assert await gateway.call() == "denied"
    await gateway.data("PUT", "/action-policies", {"rules": []})
    assert await gateway.call() != "denied"
    await gateway.data("POST", "/action-policies/revisions/1/activate")
    assert await gateway.call() == "denied"
    statuses = [each["status"] for each in await gateway.get("/action-policies/revisions")]
    assert statuses == ["active", "superseded", "rejected", "superseded"]


@only_files
async def test_bindings_are_overwritten_removed_and_kept_over_a_restart(site):
    gateway = await site.start()
    for namespace, conversation_id in (("a", "1"), ("a", "2"), ("b", "3")):
        await gateway.bind(namespace, conversation_id)
    assert await gateway.data("DELETE", "/evaluators/namespaces/b") == {"unbound": "b"}
    assert (await gateway.refusal("DELETE", "/evaluators/namespaces/b"))[0] == 404
    assert (await gateway.refusal("PUT", "/evaluators/namespaces/b", {}))[0] == 400
    assert await gateway.get("/evaluators/namespaces") == {"a": "2"}
    assert await (await site.restart(gateway)).get("/evaluators/namespaces") == {"a": "2"}


@only_files
async def test_status(site):
    off = {"mode": "disabled", "disabled_reason": "a test"}
    site.write(governance=site.config["governance"] | {"namespaces": {"off": off}})
    gate = evaluator(site.action("fragile", when(TOOL_NAME, "break", TRAP)), namespace="default")
    gateway = await site.start()
    await gateway.put(gate)

    async def state(**query):
        status = await gateway.get("/evaluators/status", **query)
        assert (status["revision_id"], len(status["posture"])) == (len(await gateway.history()), 5)
        return status["state"], status["reason_code"]

    assert await state(namespace="off") == ("disabled", "governance_disabled")
    assert await state(namespace="other") == ("unconfigured", "no_evaluators_configured")
    for recover in (gateway.call, lambda: gateway.put(gate)):
        await gateway.call("break")
        assert await state() == ("degraded", "evaluation_failed")
        await recover()
        assert await state() == ("ready", "configuration_ready")
