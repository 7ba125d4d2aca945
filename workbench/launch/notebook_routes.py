"""The management routes that only a notebook's launch has."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.service import Service
from gateway.web.envelope import answer
from workbench.callers import callers_in
from workbench.launch.call_log import CallLog
from workbench.replies.stand_in import asking_stand_in


def notebook_routes(service: Service) -> list[Route]:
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
            }
        )

    async def file_drift(request: Request) -> Response:
        return answer(service.redactor.data(service.reloader.file_drift()))

    return [
        *CallLog(service).routes(),
        Route("/api/v1/launch/status", status),
        Route("/api/v1/launch/file-drift", file_drift),
    ]
