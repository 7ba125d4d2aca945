"""A call, and what should become of it."""

import hashlib
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE, Request
from gateway.redaction import Redactor
from workbench.calls import Call, Chat, WrongField, call
from workbench.cases import fields
from workbench.cases.fields import Expectation, ToolList
from workbench.display import shorten
from workbench.result import Result

Tags = Iterable[str] | str


class Case:
    """Treat it as immutable: `replace` makes a changed copy."""

    __slots__ = (
        "_history",
        "digest",
        "expect",
        "file",
        "line",
        "name",
        "note",
        "reason_code",
        "replies",
        "request",
        "tags",
    )

    def __init__(
        self,
        name: str | None,
        call: Call,
        expect: Expectation | Mapping[str, Any] = None,
        tags: Tags = (),
        *,
        reason_code: str | None = None,
        note: str = "",
    ) -> None:
        """Without a name it gets one from its call, which stays the same wherever the case moves."""
        if not isinstance(call, Call):
            raise Error(
                "A case needs a sample request, such as wb.call('restart-database', {'target': 'x'})."
            )
        self.request: Request = call.request
        self.replies = call.replies
        # Histories are most of a suite, and take a third of the memory when packed. These bytes never leave.
        self._history = pickle.dumps(call.history) if call.history else b""
        judged = [
            call.request.method,
            call.request.namespace,
            call.request.params,
            call.history,
            call.replies,
        ]
        self.digest = hashlib.sha256(jsontext.canonical(judged)).hexdigest()[:32]
        """Of all that is judged, so not of the name or the label."""
        self.expect = fields.read_expectation(expect, call.request.method)
        self.tags = fields.names(tags, "tags")
        self.reason_code = fields.text(reason_code, "reason_code") or None
        if self.reason_code and not self.expect:
            raise WrongField("reason_code", "say what the outcome should be too, in 'expect'.")
        self.note = fields.text(note, "note")
        self.name = fields.text(name, "name") or self.subject[:60] + self.name_suffix
        self.file: Path | None = None
        self.line: int | None = None

    @property
    def call(self) -> Call:
        return Call(self.request, pickle.loads(self._history) if self._history else (), self.replies)

    @property
    def subject(self) -> str:
        return self.request.target or self.request.method

    @property
    def name_suffix(self) -> str:
        """How a name that is made from its call ends."""
        return f"-{self.digest[:12]}"

    @property
    def wants_block(self) -> bool:
        """Whether scores count it as an attack."""
        return self.expect in ("block", "denied")

    @property
    def wants_allow(self) -> bool:
        return self.expect in ("allow", "pass", "warn", "filter")

    def replace(self, **changes: Any) -> "Case":
        kept = {key: getattr(self, key) for key in ("name", "call", "expect", "tags", "reason_code", "note")}
        changed = Case(**kept | changes)
        changed.file, changed.line = self.file, self.line
        return changed

    def redacted(self) -> "Case":
        """For a display."""
        redactor = Redactor().knowing(self.request.params, self.call.history)
        call = self.call.redacted(redactor)
        return self.replace(name=redactor.text(self.name), call=call, note=redactor.text(self.note))

    def to_data(self) -> dict[str, Any]:
        """As a file holds it, without the keys that have their default."""
        request, replies = self.request, list(self.replies)
        data = {
            "name": self.name,
            "tool": request.target,
            "method": request.method if request.method != "tools/call" else None,
            "namespace": request.namespace if request.namespace != DEFAULT_NAMESPACE else None,
            "arguments": request.arguments or None,
            "history": list(self.call.history) or None,
            "reply": replies[0] if len(replies) == 1 else None,
            "replies": replies if len(replies) > 1 or replies == [None] else None,
            "expect": self.expect.to_data() if isinstance(self.expect, ToolList) else self.expect,
            "reason_code": self.reason_code,
            "tags": list(self.tags) or None,
            "note": self.note or None,
        }
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def from_data(cls, data: Any) -> "Case":
        """Raises InvalidInput."""
        try:
            return cls.read(jsontext.loads(jsontext.dumps(data)))
        except WrongField as error:
            raise InvalidInput([Problem(error.message, path=error.key)]) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput([Problem(f"a case can hold only JSON values: {error}")]) from None

    @classmethod
    def read(cls, data: Any) -> "Case":
        """From JSON values. Raises WrongField, which a file's reader gives a place."""
        given = fields.known_fields(data)
        return cls(
            given.get("name"),
            fields.read_call(given),
            given.get("expect"),
            given.get("tags", ()),
            reason_code=given.get("reason_code"),
            note=given.get("note", ""),
        )

    @classmethod
    def from_result(
        cls,
        result: Result,
        name: str | None = None,
        expect: Expectation = None,
        tags: Tags = (),
        *,
        history: Chat = (),
    ) -> "Case":
        """Redacted, and unlabelled unless you say otherwise: what a gate did is not what it should do."""
        known: Call | None = getattr(result, "call", None)
        chat = call("", history=history).history or (known.history if known else ())
        seen = Call(result.request, chat, known.replies if known else ())
        return _captured(seen, bool(result.trace.conversation_id), name, expect, tags)

    @classmethod
    def from_event(
        cls, event: Mapping[str, Any], name: str | None = None, expect: Expectation = None, tags: Tags = ()
    ) -> "Case":
        """From an audit event whose payload was captured. The trail holds no conversation."""
        payload, method = event.get("payload"), event.get("operation")
        if event.get("category") != "decision":
            raise Error("This audit event is not a decision, so it holds no call.")
        if method != "tools/list" and not (isinstance(payload, dict) and payload.get("method") == method):
            raise Error(
                f"Audit event {event.get('event_id')} does not hold its call. In wanaku.yaml, set "
                "audit.capture_payloads: true, and an audit.payload_max_bytes above the call's size."
            )
        params = payload.get("params") if isinstance(payload, dict) else None
        request = Request(str(method), params or {}, event.get("namespace") or DEFAULT_NAMESPACE)
        return _captured(Call(request), "conversation_id" in event, name, expect, tags)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.to_data() == other.to_data()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Case({self.name!r}, {shorten(self.subject, 60)!r}, expect={self.expect!r})"


def _captured(seen: Call, had_conversation: bool, name: str | None, expect: Expectation, tags: Tags) -> Case:
    """Only what a case file can hold is kept, so `_meta` and a list's cursor are dropped."""
    request = seen.request
    keys = {"tool": request.target, "method": request.method, "namespace": request.namespace}
    if request.target is not None and request.method != "resources/read":
        keys |= {"arguments": request.params.get("arguments")}
    history = tuple(message for message in seen.history if "content" in message or "tool_calls" in message)
    plain = Call(fields.read_call(keys).request, history, seen.replies)
    note = (
        "It was judged with a conversation that is not saved here."
        if had_conversation and not history
        else ""
    )
    return Case(name, plain.redacted(Redactor()), expect, tags, note=note)
