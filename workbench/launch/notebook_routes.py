"""The management routes that only a notebook's launch has."""

from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.config import Settings
from gateway.config.callers import OIDC_PREFIX
from gateway.mcp import Forward
from gateway.service import Service
from gateway.web.envelope import answer
from workbench.launch.call_log import CallLog
from workbench.replies.stand_in import asking_stand_in


def notebook_routes(service: Service, given: Sequence[Forward]) -> list[Route]:
    async def status(request: Request) -> Response:
        """All of it is of one moment."""
        await service.active.install()
        snapshot = service.snapshot
        return answer(
            {
                "revision": snapshot.evaluator_revision,
                "gate_sha256": service.active.gate.sha256,
                "evaluators": [each.name for each in snapshot.evaluators],
                "stand_in": bool(asking_stand_in(snapshot)),
                "overrides_files": service.state.revisions.value.overrides_files,
                "paused": service.reloader.sources.paused,
                "callers": callers_in(service.settings),
                "given_servers": [forward.name for forward in given],
            }
        )

    return [*CallLog(service).routes(), Route("/api/v1/launch/status", status)]


def callers_in(settings: Settings) -> list[dict[str, object]]:
    callers: list[dict[str, object]] = [
        {"name": name, "roles": caller.roles, "namespaces": caller.namespaces}
        for name, caller in settings.callers.items()
    ]
    if oidc := settings.oidc:
        callers.append({"name": f"{OIDC_PREFIX}*", "roles": [], "namespaces": oidc.namespaces})
    return callers
