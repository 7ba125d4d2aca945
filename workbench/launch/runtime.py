"""From options to a listening gateway. The command line, its workers and a notebook's child all come here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from gateway.config import load_settings
from gateway.engines.http import HttpOutbound
from gateway.mcp import Backend
from gateway.model.errors import Error
from gateway.service import Service
from gateway.web.envelope import answer
from gateway.web.server import logs, process
from gateway.web.server.apps import Sockets, listening
from workbench import garbage
from workbench.launch.attach import attached
from workbench.launch.edits import Edits
from workbench.launch.options import Options
from workbench.stand_in import StandIn, is_stand_in

if TYPE_CHECKING:
    from gateway.web.server.workers import Worker

log = logging.getLogger(__name__)


class Additions(NamedTuple):
    """What a notebook adds to a gateway."""

    routes: Iterable[BaseRoute] = ()
    gate: Backend | None = None
    proxy_prefix: str | None = None


@asynccontextmanager
async def running(
    options: Options,
    sockets: Sockets,
    add: Callable[[Service, Edits], Additions] = lambda service, edits: Additions(),
    worker: "Worker | None" = None,
) -> AsyncIterator[tuple[Service, Edits]]:
    """Raises Error if the gateway cannot start."""
    formatter = logs.start(
        options.log_level, f"[worker {worker.number}] " if worker else "", options.log_file
    )
    config = Path(options.config)
    edits = Edits(config)
    async with AsyncExitStack() as stack:
        outbound = HttpOutbound()
        stack.push_async_callback(outbound.close)
        forwards = attached(options)
        await edits.build()
        settings = load_settings(config.absolute().parent)
        service = await Service.start(config, settings, options.state, StandIn(outbound), forwards=forwards)
        stack.push_async_callback(_close, service)

        service.hide(options.token or "")
        formatter.redactor = lambda: service.redactor
        service.observe(lambda evaluation: logs.log_evaluation(evaluation, service.redactor))
        _label_stand_ins(service)
        if options.reload:
            stack.callback(asyncio.create_task(edits.follow(service)).cancel)
        if worker:
            await stack.enter_async_context(worker.cooperating(service.metrics))

        async def reload(request: Request) -> Response:
            """In place of the API's own, which knows nothing of sources."""
            force = request.query_params.get("force", "").lower() in ("true", "1")
            return answer(asdict(await edits.apply(service, force=force)))

        routes, gate, proxy_prefix = add(service, edits)
        await stack.enter_async_context(
            listening(
                service,
                sockets,
                token=options.token,
                hosts=options.hosts,
                inference_upstream=options.inference_upstream,
                grace_seconds=options.grace_seconds,
                routes=[*routes, Route("/api/v1/management/reload", reload, methods=["POST"])],
                gate=gate,
                proxy_prefix=proxy_prefix,
                worker=worker,
            )
        )
        garbage.collect_from_now()
        yield service, edits


async def _close(service: Service) -> None:
    with process.leaving_no_children():
        await service.close()


def _label_stand_ins(service: Service) -> None:
    """At start-up, and when a later revision first asks one."""
    labelled = None

    def label(_: object = None) -> None:
        nonlocal labelled
        if labelled is service.snapshot:
            return
        labelled = service.snapshot
        for evaluator in labelled.evaluators:
            engine = evaluator.definition.engine
            connection = engine.type == "llm" and service.config.connections.llm.get(engine.connection)
            if connection and is_stand_in(connection):
                log.warning(
                    "Evaluator '%s' asks the stand-in model, which only matches words and protects nothing. "
                    "Point the connection '%s' at a real model.",
                    evaluator.name,
                    connection.name,
                )

    label()
    service.observe(label)


def serve_alone(options: Options, sockets: Sockets, on_ready: Callable[[], None]) -> None:
    process.run(_until_stopped(options, sockets, on_ready))


def serve_as_worker(options: Options, sockets: Sockets, worker: "Worker") -> None:
    main = _until_stopped(options, sockets, worker.report, worker)
    process.run(main, parent=worker.supervisor, patience=options.grace_seconds + 5)


async def _until_stopped(
    options: Options, sockets: Sockets, on_ready: Callable[[], None], worker: "Worker | None" = None
) -> None:
    try:
        async with running(options, sockets, worker=worker):
            on_ready()
            await asyncio.Event().wait()
    except OSError as error:
        raise Error(str(error)) from error
