"""What is kept of a call so that its decision can be explained, and what is shown of that.

Like a conversation, a trace is stored as it was judged, and sealed. It is redacted when someone asks, so a
refusal costs little, and a rule of redaction that is added later holds for it too.
"""

import asyncio
import secrets
from typing import Any

import msgspec

from gateway.audit import Event
from gateway.model import jsontext
from gateway.model.situations import situation_of
from gateway.model.trace import Evaluation
from gateway.redaction import Redactor
from gateway.redaction.removed import output_to_keep
from gateway.redaction.substitutes import with_substitutes
from gateway.state import NotFound, formats
from gateway.state.audit import Trail

VERSION = 1

_NO_CALL = "This event is an administrative change, so it has no call and no trace."
_NOT_KEPT = (
    "No trace was kept of this call. Refusals, warnings, failures, approvals and changed results keep one, "
    "except those from before an upgrade from release 0.1.0. For allowed calls too, set "
    "`trace_allowed = true` under [audit] in workbench.toml."
)
_REMOVED = "Retention has removed this call's trace."


def stored_trace(evaluation: Evaluation, redactor: Redactor) -> bytes:
    judged = jsontext.encode([evaluation.to_data(), evaluation.chat])
    own = {
        # A credential that has been replaced since must still be hidden.
        "redactor": redactor.arguments_for(judged.decode()),
        "learned": redactor.given_away_in([turn for chat in evaluation.other_chats for turn in chat]),
        # So that a secret gets one substitute, whichever replica is asked.
        "key": secrets.token_hex(16),
    }
    return b"[%b,%b]" % (judged, jsontext.encode(formats.versioned(own, VERSION)))


async def explain(trail: Trail, event_id: str, redactor: Redactor) -> dict[str, Any]:
    """Raises NotFound and Unavailable."""
    try:
        event, name = await trail.find(event_id)
    except NotFound:
        raise NotFound(
            "audit event not found. Check the id, and that this gateway shares its state with the one that "
            "gave it. /api/v1/audit/health tells whether retention has removed any events."
        ) from None
    if not name:
        return _untraced(event, _NOT_KEPT if event.get("category") == "decision" else _NO_CALL)
    try:
        if not (content := await trail.trace(name)):
            return _untraced(event, _REMOVED)
        return {"event": event, **await asyncio.to_thread(_shown, content, redactor), "no_trace": None}
    except (ValueError, msgspec.ValidationError) as error:
        return _untraced(event, f"This call's trace cannot be read: {redactor.text(str(error))}.")


def _untraced(event: Event, why: str) -> dict[str, Any]:
    return {"event": event, "evaluation": None, "call": None, "no_trace": why}


def _shown(content: bytes, redactor: Redactor) -> dict[str, Any]:
    (data, chat), own = formats.decode(content)
    formats.own_part(own, VERSION)
    evaluation = msgspec.convert(data | {"chat": chat}, Evaluation)
    for trace in evaluation.traces:
        trace.notes = trace.shown_notes
    redactor = redactor.joined(Redactor(**own["redactor"])).learning(own["learned"])
    exchanges = (exchange for trace in evaluation.traces for exchange in trace.exchanges)
    call: dict[str, Any] = {
        "params": evaluation.request.params,
        "history": chat,
        "replies": [each.reply for each in exchanges],
    }
    if output := output_to_keep(evaluation):
        call["result"] = output.value
    if earlier := situation_of(evaluation).earlier_calls:
        call["earlier"] = [[each.target, each.arguments] for each in earlier]
    rules = redactor.arguments_for(call)
    call = with_substitutes(
        call | {"secrets": rules["secrets"]}, redactor.knowing_from(evaluation), own["key"].encode()
    )
    rules["secrets"] = call.pop("secrets")
    return {"evaluation": redactor.evaluation(evaluation).to_data(), "call": call | {"redactor": rules}}
