"""Schemathesis, against a gateway whose generated forwards and processor paths are pinned to our own."""

import asyncio
import zlib

import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from gateway.mcp import Upstreams
from tests.support.services import only_files

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def pinned(value, choices):
    if isinstance(value, list):
        return [pinned(item, choices) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: pick(item, choices[key]) if key in choices and isinstance(item, str) else pinned(item, choices)
        for key, item in value.items()
    }


def pick(generated, choices):
    """One of ours, or with None among them perhaps the generated one."""
    return choices[zlib.crc32(ascii(generated).encode()) % len(choices)] or generated


@only_files
async def test_no_request_causes_a_500_or_an_undocumented_answer(site, monkeypatch):
    server, _ = await site.upstream(), await site.model()
    dialled, discover = set(), Upstreams.discover

    async def only_ours(self, forward):
        dialled.add(forward.address)
        assert forward.address == server.url
        return await discover(self, forward)

    monkeypatch.setattr(Upstreams, "discover", only_ours)
    site.write(evaluators=[site.blocker("no")], action_policy={"rules": []})
    gateway = await site.start()
    url = await site.listen(gateway.apps[0])
    # The last four let some requests past the first check, to where things are stored.
    choices = {
        "address": [server.url],
        "path": ["no.wasm", "no.wasm", "missing.wasm"],
        "name": ["ops", "read", None, None],
        "namespace": ["default", "team", None],
        "method": ["tools/call", "tools/list", None],
        "connection": ["local-llama"],
    }
    succeeded = set()

    def explore(operation, mode):
        @settings(max_examples=20, suppress_health_check=list(HealthCheck))
        @given(operation.as_strategy(generation_mode=mode))
        def attempt(case):
            case.body, case.path_parameters = pinned([case.body, case.path_parameters], choices)
            if case.call_and_validate(checks=CHECKS).status_code == 200:
                succeeded.add(operation.label)

        attempt()

    def explore_all():
        schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
        schema.validate()
        operations = [found.ok() for found in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda each: each.method == "delete"):
            explore(operation, schemathesis.GenerationMode.POSITIVE)
            if operation.body:
                explore(operation, schemathesis.GenerationMode.NEGATIVE)

    await asyncio.to_thread(explore_all)
    assert dialled == {server.url}
    assert succeeded >= {"PUT /api/v1/evaluators", "POST /api/v1/forwards", "PUT /api/v1/action-policies"}
