"""The three listeners in front of one Service."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway import environment
from gateway.approver_keys import Approvers
from gateway.http_client.buffers import budget
from gateway.model.errors import Error
from gateway.network import is_loopback
from gateway.server.listeners import Address, Listener, Tls, listen, serving
from gateway.service import Service
from gateway.service.approving import announce
from gateway.service.stopping import audit_stop
from gateway.web import envelope
from gateway.web.authentication import Authentication, Callers
from gateway.web.guard import Guard
from gateway.web.inference import InferenceProxy
from gateway.web.management import management_app
from gateway.web.management.approvals import advice_for_approver, is_for_approver
from gateway.web.mcp import mcp_app

if TYPE_CHECKING:
    from gateway.server.workers import Worker

log = logging.getLogger(__name__)

_BETWEEN_WORKERS_SECONDS = 3600
"""The worker that passes a request on holds its client to the deadline, and reads in bursts."""

Sockets = dict[str, socket.socket]
"""For `management`, `mcp` and `inference`."""


def bind(addresses: Mapping[str, Address], token: str | None) -> Sockets:
    """All of them or none."""
    if not token and not is_loopback(addresses["management"].host):
        raise Error(
            f"Whoever reaches {addresses['management']} could replace the evaluators. "
            "Leave out --no-token, or keep --management on 127.0.0.1."
        )
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise Error("The token must be visible ASCII characters without spaces.")
    with ExitStack() as stack:
        sockets = {name: stack.enter_context(listen(name, address)) for name, address in addresses.items()}
        stack.pop_all()
    return sockets


@asynccontextmanager
async def listening(
    service: Service,
    sockets: Sockets,
    *,
    token: str | None = None,
    challenge: str | None = None,
    approvers: Sequence[str] = (),
    tls: Tls | None = None,
    proxy_authenticates: bool = False,
    hosts: Sequence[str] = (),
    inference_upstream: str | None = None,
    grace_seconds: int = 20,
    routes: Iterable[BaseRoute] = (),
    proxy_prefix: str | None = None,
    worker: "Worker | None" = None,
) -> AsyncIterator[None]:
    """`routes` add to the management API."""
    mcp = mcp_app(service, service.upstreams, service.settings)
    mcp.on_stopped = partial(audit_stop, service)
    inference = _inference_proxy(service, inference_upstream)
    if worker:
        service.reloader.share_with_workers(worker.had_callers)
    callers = Callers(service)
    service.effects.approvers = people = Approvers(approvers)
    service.observe(partial(announce, service.effects))

    def authenticated(name: str, app: ASGIApp) -> ASGIApp:
        address = Address.of(sockets[name])
        if not (callers.declared or proxy_authenticates or is_loopback(address.host)):
            raise Error(
                f"Anyone who reaches {address} (--{name}) could use the gateway. "
                "Declare [callers] or [oidc] in workbench.toml, or pass --proxy-authenticates "
                "if a proxy in front lets in only your own clients."
            )
        return Authentication(app, callers, is_mcp=name == "mcp")

    public = authenticated("mcp", mcp)
    if worker:  # Outermost, so that a request which it passes on still has its credential.
        public = worker.keeping_sessions(public)

    def guarded(app: ASGIApp) -> ASGIApp:
        guard = Guard(app, hosts=hosts)
        return _behind_proxy(guard, proxy_prefix) if proxy_prefix else guard

    management = Guard(
        management_app(service, routes),
        hosts=hosts,
        token=token,
        challenge=challenge,
        needs_no_token=partial(is_for_approver, people),
        advice=advice_for_approver,
    )
    limits = service.settings.limits
    budget.limit, seconds = limits.buffer_bytes, limits.transfer_timeout_ms / 1000
    listeners = [
        Listener(sockets["management"], management, tls, seconds, lambda _, message: envelope.error(message)),
        Listener(sockets["mcp"], guarded(public), tls, seconds, share=worker.share if worker else None),
        Listener(sockets["inference"], guarded(authenticated("inference", inference)), tls, seconds),
    ]
    if worker:
        listeners.append(Listener(worker.own_socket, Guard(public), None, _BETWEEN_WORKERS_SECONDS))
    maintaining = asyncio.create_task(service.effects.maintain())
    try:
        async with serving(listeners, grace_seconds):
            try:
                yield
            finally:
                log.info("Stopping. Calls under way have %d seconds to finish.", grace_seconds)
                mcp.end_streams()
                service.effects.end_waits()
    finally:
        maintaining.cancel()
        callers.close()
        await inference.close()


def _behind_proxy(app: ASGIApp, prefix: str) -> ASGIApp:
    """Jupyter's proxy checks a login and passes on the public Host, which a kernel has no way to learn.

    A page that fakes the proxy's header is still refused, by its Origin.
    """
    context = f"{prefix}proxy/".encode()

    async def unwrapped(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if headers.get(b"x-proxycontextpath", b"").startswith(context):
            others = [header for header in scope["headers"] if header[0] != b"host"]
            scope["headers"] = [(b"host", b"localhost"), *others]
        await app(scope, receive, send)

    return unwrapped


def _inference_proxy(service: Service, upstream: str | None) -> InferenceProxy:
    limit, capture = environment.inference_body_bytes(), environment.captures_inference_payloads()
    if not capture:
        log.warning("WANAKU_INTERCEPT_CAPTURE_PAYLOADS is off, so evaluators see no conversation history.")
    upstream, values = upstream or environment.inference_upstream(), service.settings.limits.body_values
    return InferenceProxy(
        upstream, service, max_body_bytes=limit, max_values=values, capture_payloads=capture
    )
