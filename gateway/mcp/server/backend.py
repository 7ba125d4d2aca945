"""What the MCP server needs from the service, which owns the state."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from msgspec import Struct

from gateway.config import Settings
from gateway.mcp.forward import Forward
from gateway.model.caller import Caller
from gateway.model.catalog import Catalog, Kind
from gateway.model.request import Output, Request
from gateway.model.trace import Evaluation
from gateway.snapshot import Snapshot


class Envelope(Struct, frozen=True):
    """What came with a request, for the audit log."""

    message: dict[str, Any]
    """The whole JSON-RPC request."""
    request_id: str | None = None
    """The `x-request-id` HTTP header."""
    traceparent: str | None = None
    conversation_id: str | None = None
    """The `X-Conversation-Id` header."""
    session_id: str | None = None


class Judged(Protocol):
    """A request that has been judged, and what may follow from that."""

    @property
    def evaluation(self) -> Evaluation: ...

    @property
    def catalog(self) -> Catalog:
        """What this client may reach now, with the tools that were copied for it."""

    @property
    def judges_outputs(self) -> bool:
        """Whether what the server sends back must go through `judge_output`."""

    async def judge_output(self, output: Output) -> Evaluation | None:
        """Evaluate, commit the marks and audit. None if there is plainly nothing to change or record."""

    async def is_answered_in_time(self, seconds: float | None = None) -> bool:
        """Waits for the person, by default as long as the rule says. If so, the request is judged again."""

    @property
    def open_to_user(self) -> str | None:
        """The id of the approval that the request waits for, if the agent's own user may give it."""

    async def answer_as_user(self, approves: bool) -> bool:
        """Stores and audits it. Returns whether the question now has an answer, this one or another."""

    def note_error(self, message: str) -> None:
        """It was let through, and the client gets this error in place of a result."""

    async def note_links(self, forward: str, result: dict[str, Any]) -> None:
        """The caller may now read, from that forward, the unlisted resources that the result points to."""

    async def expect_round(self, state: object) -> None:
        """The server wants input, with this `requestState`. The next round spends no count or approval."""


class Backend(Protocol):
    @property
    def snapshot(self) -> Snapshot: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def discovered(self) -> Catalog:
        """What the forwards offer. It stays one object until that changes, as listings are cached on it."""

    def forward(self, name: str) -> Forward | None:
        """None if it is unknown or unavailable."""

    def forwards(self, namespace: str) -> Iterable[Forward]:
        """The available forwards of a namespace."""

    async def judge(self, request: Request, envelope: Envelope) -> Judged:
        """Evaluate, commit the effects and audit."""

    def may_tell(self, caller: Caller, namespace: str, uri: object) -> bool:
        """Whether the rules let a subscriber hear that this resource has changed."""

    def report_unreachable(self, name: str) -> None:
        """A connection to the forward could not be made."""

    def watch(self, callback: Callable[[str, Kind], None]) -> object:
        """Call back, on the event loop, with the namespace and kind of each list that changes."""
