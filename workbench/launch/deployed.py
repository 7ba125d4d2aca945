"""A running gateway's rules, compiled here so that cases can be tried without reaching any upstream."""

import asyncio
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from gateway.config import parse_evaluators, parse_policy
from gateway.config.posture import Governance
from gateway.config.section import parse
from gateway.config.yamltext import Document
from gateway.model.errors import Error, InvalidInput
from gateway.snapshot import Snapshot, compile_evaluators
from gateway.wasm import load_component
from workbench.cases.collection import Cases
from workbench.client import ApiError, Client
from workbench.compiled import CompiledProject
from workbench.launch.handle import Gateway
from workbench.replies.recorder import Engines
from workbench.suite.diff import Diff
from workbench.suite.running import run_suite

BORROWED = (
    "The gateway's evaluators, actions, policy and postures ran here, with this project's connections, "
    "limits and tools.json. A gateway does not say which model a connection uses."
)


async def diff_with_gateway(
    project: CompiledProject,
    gateway: "Gateway | str",
    token: str | None,
    cases: Cases,
    engines: Engines,
    **options: Any,
) -> Diff:
    """From what the gateway runs to what `project` holds."""
    namespaces = {case.request.namespace for case in cases}
    with Client(gateway, token) if isinstance(gateway, str) else nullcontext(gateway.api) as api:
        deployed = await asyncio.to_thread(deployed_project, project, api, namespaces)
    before, after = [await run_suite(each, cases, engines, **options) for each in (deployed, project)]
    return Diff(before.side(), after.side(), [BORROWED, *after.notes])


def deployed_project(project: CompiledProject, api: Client, namespaces: Iterable[str]) -> CompiledProject:
    """Blocks."""
    active = _if_any(api, "evaluators/revisions/active") or {"evaluators": [], "components": {}}
    if "components" not in active:
        raise Error(f"The gateway at {api.url} does not hand out its actions, so they cannot be run here.")
    policy = _if_any(api, "action-policies").get("policy")
    postures = {namespace: api.status(namespace)["posture"] for namespace in sorted(set(namespaces))}
    try:
        evaluators = compile_evaluators(
            parse_evaluators(active["evaluators"]),
            project.config.connections,
            project.settings,
            lambda path: load_component(api.component(active["components"][path])),
        )
    except InvalidInput as error:
        raise Error(
            f"The evaluators of the gateway at {api.url} cannot run in this project:\n{error}"
        ) from None
    governance = parse(Governance, {"namespaces": postures})
    snapshot = Snapshot(governance, policy and parse_policy(policy), evaluators)
    document = Document({"evaluators": active["evaluators"], "action_policy": policy, "governance": postures})
    return replace(project, config=replace(project.config, document=document), snapshot=snapshot)


def _if_any(api: Client, path: str) -> dict[str, Any]:
    try:
        return dict(api.request("GET", path))
    except ApiError as error:
        if error.status != 404:
            raise
        return {}
