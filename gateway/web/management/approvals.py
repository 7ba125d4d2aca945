"""Routes for the calls that wait for a person. Only an approver's key can answer."""

import re
import time
from dataclasses import asdict
from typing import Any, get_args

from starlette.datastructures import Headers
from starlette.types import Scope

from gateway.approver_keys import KEY_HEADER, NO_APPROVER, UNKNOWN_KEY, Approvers
from gateway.config.section import Section
from gateway.model.errors import Error, suggest
from gateway.service import approving
from gateway.service.shown_approvals import Summary, Whole, summary, whole
from gateway.state import Conflict
from gateway.state.effects import Approval
from gateway.state.effects.approvals import Status
from gateway.web.management.operation import PREFIX, Api, ApiRequest, Forbidden

api = Api()

MOST_LISTED = 1000
_ONE = "/approvals/{approval}"
_STATUSES = (*get_args(Status), "all")
_TAKES_A_KEY = f"This takes an approver's key, sent as {KEY_HEADER}. No other token or key will do."
_PATHS = re.compile(rf"{PREFIX}/(approvers(/me)?|approvals(/[^/]+(/[^/]+)?)?)")


class Approving(Section):
    accept_hidden: bool = False
    """Approve it although a part is hidden as a secret."""


def is_for_approver(approvers: Approvers, scope: Scope) -> bool:
    """An approver needs no management token here. With it, they could replace the gate."""
    return bool(
        _PATHS.fullmatch(scope["path"]) and approvers.named_by(Headers(scope=scope).get(KEY_HEADER, ""))
    )


def advice_for_approver(scope: Scope) -> str | None:
    """For one who has neither a right key nor the token, which could not answer either."""
    if not _PATHS.fullmatch(scope["path"]):
        return None
    if Headers(scope=scope).get(KEY_HEADER):
        return UNKNOWN_KEY
    return _TAKES_A_KEY if scope["method"] == "POST" else None


async def _found(call: ApiRequest) -> Approval:
    await call.service.effects.catch_up()
    return call.service.effects.question(call.name)


async def _authorized(call: ApiRequest, operation: str) -> tuple[Approval, str]:
    """An attempt without a key is audited: it may be an agent that tries to approve its own call."""
    approval = await _found(call)
    try:
        return approval, _approver(call)
    except Forbidden:
        await _audit(call, approval, operation, None, 403)
        raise


def _approver(call: ApiRequest) -> str:
    approvers, key = call.service.effects.approvers, call.request.headers.get(KEY_HEADER, "")
    if name := approvers.named_by(key):
        return name
    if not approvers.names:
        raise Forbidden(NO_APPROVER)
    raise Forbidden(UNKNOWN_KEY if key else _TAKES_A_KEY)


async def _audit(call: ApiRequest, approval: Approval, operation: str, by: str | None, status: int) -> None:
    async with approving.auditing(call.service, approval, operation, by, call.header_id) as change:
        change.status = status


async def _answer(call: ApiRequest, approves: bool, by: str) -> Any:
    service = call.service
    approval = await approving.answer(service, call.name, approves, by, call.header_id)
    return asdict(summary(approval, service.redactor))


@api("GET", "/approvers", data=list[str])
async def approvers(call: ApiRequest) -> Any:
    """The names of those who may answer."""
    return call.service.effects.approvers.names


@api("GET", "/approvers/me", data=str)
async def approver(call: ApiRequest) -> Any:
    """The name of the approver whose key this request has."""
    return _approver(call)


@api(
    "GET",
    "/approvals",
    data=list[Summary],
    query={
        "status": {"type": "string", "enum": list(_STATUSES), "default": "pending"},
        "caller": {"type": "string"},
    },
)
async def approvals(call: ApiRequest) -> Any:
    """The newest 1,000 approvals, oldest first. By default, those that are pending."""
    query, now = call.request.query_params, time.time()
    if (status := query.get("status") or "pending") not in _STATUSES:
        raise Error(f"'{status[:40]}' is not a status.{suggest(status[:40], _STATUSES)}")
    await (effects := call.service.effects).catch_up()
    found = [
        each
        for each in (effects.pending() if status == "pending" else effects.approvals)
        if status in ("all", each.status(now)) and query.get("caller") in (None, each.asked.caller)
    ]
    return [asdict(summary(each, call.service.redactor)) for each in found[-MOST_LISTED:]]


@api("GET", _ONE, data=Whole, errors=(404,))
async def approval(call: ApiRequest) -> Any:
    """The exact call, with its secrets hidden, and why it was asked about."""
    return asdict(whole(await _found(call), call.service.redactor))


@api("POST", f"{_ONE}/reveal", data=Whole, errors=(404,))
async def reveal(call: ApiRequest) -> Any:
    """The call with what looks like a secret too. It takes an approver's key, and is audited."""
    approval, name = await _authorized(call, "approval.reveal")
    await _audit(call, approval, "approval.reveal", name, 200)
    return asdict(whole(approval, call.service.redactor, reveals=True))


@api("POST", f"{_ONE}/approve", data=Summary, body=Approving, errors=(404, 409))
async def approve(call: ApiRequest) -> Any:
    """Let this very call run once. It takes an approver's key."""
    approval, name = await _authorized(call, "approval.approve")
    accepts_hidden = (await call.body(Approving, "answer")).accept_hidden
    is_pending = approval.status(time.time()) == "pending"
    if is_pending and not accepts_hidden and whole(approval, call.service.redactor).hidden:
        raise Conflict(
            "A part of this call is hidden because it looks like a secret, and it could be anything. "
            "Reveal it, or decide that you need not, and then approve with accept_hidden."
        )
    return await _answer(call, True, name)


@api("POST", f"{_ONE}/deny", data=Summary, errors=(404, 409))
async def deny(call: ApiRequest) -> Any:
    """Refuse this very call. It takes an approver's key."""
    _, name = await _authorized(call, "approval.deny")
    return await _answer(call, False, name)
