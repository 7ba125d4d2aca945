"""Why a running gateway decided a call as it did, from its audit trail."""

from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import quote

import msgspec

from gateway.model.errors import Error
from gateway.model.trace import Evaluation
from gateway.redaction import Redactor
from workbench.calls import Call
from workbench.captured import Original, call_of, refuse_unless_a_call
from workbench.client import DEFAULT_URL, Client
from workbench.display import Shown
from workbench.replies import faults
from workbench.result import Result

_FACTS = {
    "event_id": "event",
    "timestamp": "time",
    "operation": "operation",
    "actor": "caller",
    "namespace": "namespace",
    "conversation_id": "conversation",
    "evaluator": "evaluator",
    "policy_revision": "revision",
    "reason_code": "reason code",
    "explanation": "reason",
}


class _Launched(Protocol):
    @property
    def api(self) -> Client: ...


class _Stored(Result):
    def __init__(self, evaluation: dict[str, Any], call: dict[str, Any]) -> None:
        super().__init__(msgspec.convert(evaluation, Evaluation))
        self._call = call

    @property
    def original(self) -> Original:
        """The gateway has put substitutes in place of its secrets. Its engines answer as they did."""
        judged, given = self._judged, self._call
        asked = [(trace.evaluator, each) for trace in judged.traces for each in trace.exchanges]
        replies = tuple(
            faults.scripted_as(*each, reply) for each, reply in zip(asked, given["replies"], strict=True)
        )
        refuse_unless_a_call(judged.request)
        shown = call_of(judged)
        call = shown.holding(shown.content | given | {"history": given["history"] or (), "replies": replies})
        original = Original.of(call, judged, Redactor(**given["redactor"]))
        return replace(original, lacks_conversation=given["history"] is None)


class Explanation(Shown):
    """An audit event, with the redacted trace of its call if one was kept."""

    template = "explanation"

    def __init__(self, data: dict[str, Any]) -> None:
        self.event: dict[str, Any] = data["event"]
        self.result: Result | None = data["evaluation"] and _Stored(data["evaluation"], data["call"])
        self.no_trace: str | None = data["no_trace"]
        """Why there is no result."""
        self.data = data
        """As the gateway sent it."""

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The event's main fields, with their titles."""
        return [(title, self.event[key]) for key, title in _FACTS.items() if key in self.event]

    @property
    def call(self) -> Call:
        """With its conversation, its caller and its engine's replies: to run again, or to save as a case."""
        if not self.result:
            raise Error(f"There is no call to use. {self.no_trace}")
        return self.result.call


def explain(
    event_id: str, gateway: _Launched | Client | str = DEFAULT_URL, token: str | None = None
) -> Explanation:
    """By the `event_id` in a refusal's `error.data`. `gateway` is a launch, a client or a management URL."""
    if isinstance(gateway, str):
        with Client(gateway, token) as client:
            return explain(event_id, client)
    if not (name := event_id.strip()).replace("-", "").isalnum() or name.startswith("ap-"):
        raise Error(
            "An event id looks like wk-1f0c5e7a9b3d2c46. A refusal has it in error.data.event_id, "
            "and `workbench explain` with no id lists the latest refusals."
        )
    client = gateway if isinstance(gateway, Client) else gateway.api
    return Explanation(client.request("GET", f"audit/events/{quote(name)}/explanation"))
