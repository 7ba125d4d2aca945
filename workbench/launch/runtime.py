"""From options to a listening gateway. The command line, its workers and a notebook's child all come here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.engines.http import HttpOutbound
from gateway.model.errors import Error
from gateway.server import logs, process
from gateway.server.apps import Sockets, listening
from gateway.server.listeners import Tls
from gateway.service import Service
from workbench import garbage
from workbench.launch.attach import attached
from workbench.launch.notebook_routes import notebook_routes
from workbench.launch.options import Options
from workbench.launch.rebuilding import ProjectSources
from workbench.replies.local_opa import LocalOpa
from workbench.replies.stand_in import StandIn, asking_stand_in

if TYPE_CHECKING:
    from gateway.server.workers import Worker

log = logging.getLogger(__name__)


@asynccontextmanager
async def running(
    options: Options,
    sockets: Sockets,
    worker: "Worker | None" = None,
) -> AsyncIterator[list[str]]:
    """Yields the names of the servers that the options add. Raises Error if the gateway cannot start."""
    formatter = logs.start(
        options.log_level, f"[worker {worker.number}] " if worker else "", options.log_file
    )
    config = Path(options.config)
    async with AsyncExitStack() as stack:
        outbound = HttpOutbound()
        stack.push_async_callback(outbound.close)
        opa = LocalOpa(outbound)
        stack.push_async_callback(opa.close)
        sources = ProjectSources(config, opa, for_notebook=options.for_notebook)
        given = attached(options)
        service = await Service.start(
            config,
            options.state,
            StandIn(opa),
            forwards=given,
            sources=sources,
            force=options.for_notebook,  # A launch serves the files, whatever was rolled back before.
            resume=options.resumes,
        )
        stack.push_async_callback(_close, service)
        await sources.mend(service)

        service.hide(options.token or "")
        formatter.redactor = lambda: service.redactor
        service.observe(lambda evaluation, _: logs.log_evaluation(evaluation, service.redactor))
        _label_stand_ins(service)
        if options.reload:
            stack.callback(asyncio.create_task(service.follow_files()).cancel)
        if worker:
            await stack.enter_async_context(worker.cooperating(service.metrics))
        await stack.enter_async_context(
            listening(
                service,
                sockets,
                token=options.token,
                challenge=options.challenge,
                approvers=options.approvers,
                tls=Tls(options.tls_cert, options.tls_key) if options.tls_cert else None,
                proxy_authenticates=options.proxy_authenticates,
                hosts=options.hosts,
                inference_upstream=options.inference_upstream,
                grace_seconds=options.grace_seconds,
                routes=notebook_routes(service) if options.for_notebook else (),
                proxy_prefix=options.proxy_prefix,
                worker=worker,
            )
        )
        garbage.resume()
        yield [forward.name for forward in given]


async def _close(service: Service) -> None:
    with process.leaving_no_children():
        await service.close()


def _label_stand_ins(service: Service) -> None:
    """At start-up, and when a later revision first asks one."""
    labelled = None

    def label(*_: object) -> None:
        nonlocal labelled
        if labelled is service.snapshot:
            return
        labelled = service.snapshot
        for names in asking_stand_in(labelled).items():
            log.warning(
                "Evaluator '%s' asks the stand-in model, which only matches words and protects nothing. "
                "Point the connection '%s' at a real model.",
                *names,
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
        async with running(options, sockets, worker):
            on_ready()
            await asyncio.Event().wait()
    except OSError as error:
        raise Error(str(error)) from error
