"""The audit event of a request that a stop cut short."""

import asyncio
import logging

from gateway.audit import request_id_of
from gateway.mcp.server.sessions import ClientRequest
from gateway.model.request import TARGET_TYPES, Request
from gateway.service.auditing import Audited
from gateway.service.service import Service
from gateway.state import Unavailable
from gateway.state.audit import refusals_of

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1


async def audit_stop(service: Service, cut: ClientRequest, message: str) -> None:
    """`message` is what its client is told. The event has the request id of the request's own events."""
    audit, clean = service.audit, service.redactor.text
    request = Request(cut.method, cut.params, cut.namespace, caller=cut.caller)
    event = audit.auditor.administrative(
        "gateway.stop",
        request.target or cut.method,
        None,
        target_type=TARGET_TYPES.get(cut.method, "method"),
        header_id=str(request_id_of(request, cut.message, cut.headers.get("x-request-id"))),
        attributes={"method": cut.method, "may_have_run": cut.may_have_run},
    )
    event |= {
        "protocol": "mcp",
        "namespace": clean(cut.namespace),
        "reason_code": "gateway_stopped",
        "explanation": f"{message.capitalize()}.",
    }
    if cut.caller.name:
        event["actor"] = clean(cut.caller.name)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await asyncio.shield(audit.trail.add([event], refusals_of(cut.caller.name)))
    except (Unavailable, TimeoutError):
        log.warning("A request that the stop cut short could not be audited: %s", event["target"])
        return
    audit.tell(Audited([event]))
