"""Putting what the gateway decides, and what is changed in it, on the audit trail."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import Struct, structs

from gateway.audit import Auditor, Event, deciding, is_remarkable
from gateway.config import Config
from gateway.long_steps import LongSteps, is_large, on_thread_if
from gateway.mcp import Envelope
from gateway.model.decision import Decision, Outcome
from gateway.model.errors import Error
from gateway.model.reasons import Failure, Reason
from gateway.model.trace import Evaluation
from gateway.pipeline import unfinished
from gateway.redaction import Redactor
from gateway.service.config_files import ConfigFiles
from gateway.service.explaining import stored_trace
from gateway.state import State, Unavailable
from gateway.state.audit import ADMINISTRATIVE, ALLOWED, Trail, refusals_of
from gateway.state.audit.store import SealedTrace


class Audited(Struct, frozen=True):
    events: Sequence[Event]
    """As they were stored, so redacted, and none if they could not be. Nothing may change them."""
    evaluation: Evaluation | None = None
    """Unredacted. None for an administrative change."""
    envelope: Envelope | None = None


@dataclass(slots=True)
class Change:
    operation: str
    target: str
    target_type: str = "evaluator_configuration"
    header_id: str | None = None
    status: int | None = None
    """As in HTTP. Whoever makes the change sets it, unless there was nothing to change."""
    revision: int | None = None
    attributes: Mapping[str, Any] | None = None


class Auditing:
    def __init__(self, trail: Trail, trace_allowed: bool) -> None:
        self.trail = trail
        self.listeners: list[Callable[[Audited], None]] = []
        """Each is called on the event loop, and must neither wait nor raise."""
        self._trace_allowed = trace_allowed
        self._long_steps = LongSteps()

    @classmethod
    async def open(cls, state: State, files: ConfigFiles) -> "Auditing":
        retention, max_records = files.settings.audit, files.config.audit.overridden().max_records
        return cls(
            await Trail.open(state.location, state.seal, retention, max_records), retention.trace_allowed
        )

    async def close(self) -> None:
        await self.trail.close()

    @property
    def failures(self) -> int:
        return self.trail.failures

    def redact_with(self, redactor: Redactor, config: Config) -> None:
        audit = config.audit.overridden()
        self._redactor = redactor
        self.auditor = Auditor(redactor, audit.capture_payloads, audit.payload_max_bytes)

    async def decided(self, evaluation: Evaluation, envelope: Envelope) -> Evaluation:
        """The evaluation to act on: when enforcing, a refusal if its events could not be stored."""
        is_slow = _is_slow_to_redact(evaluation)
        events = await on_thread_if(
            is_slow, self.auditor.decisions, evaluation, envelope.message, envelope.request_id
        )
        audited = Audited(events, evaluation, envelope)
        if not events:
            self.tell(audited)
            return evaluation
        trace = evaluation.trace
        trace.event_id = event_id = deciding(events, evaluation)["event_id"]
        remarkable = bool(evaluation.enforced.warnings) or any(map(is_remarkable, events))
        keeps_trace = remarkable or self._trace_allowed
        if not keeps_trace and self.trail.add_at_once(events, ALLOWED):
            self.tell(audited)
            return evaluation
        shelf, kept = refusals_of(evaluation.request.caller.name) if remarkable else ALLOWED, None
        if keeps_trace:
            store = partial(self._sealed_trace, evaluation, event_id, shelf, self._redactor)
            kept = await (asyncio.to_thread(store) if is_slow else self._long_steps.run(store))
        stored = self.trail.add(events, shelf, trace=kept)
        if trace.mode != "enforce" and self.trail.last_error:
            # Nothing depends on the answer, so the call does not wait for a store that is out of reach.
            unstored = Audited((), evaluation, envelope)
            stored.add_done_callback(lambda done: self.tell(unstored if done.exception() else audited))
            return evaluation
        try:
            await stored
        except Unavailable as error:
            trace.event_id = None
            if trace.mode == "enforce":
                evaluation = _unaudited(evaluation, str(error))
            audited = Audited((), evaluation, envelope)
        self.tell(audited)
        return evaluation

    def _sealed_trace(
        self, evaluation: Evaluation, event_id: str, shelf: str, redactor: Redactor
    ) -> SealedTrace:
        return self.trail.seal(event_id, shelf, stored_trace(evaluation, redactor))

    async def definitions_changed(self, forward: str, events: Sequence[Event]) -> None:
        """Raises Unavailable. Each server has a shelf, so one that keeps changing evicts only its own."""
        events = [dict(event) for event in events]  # Storing numbers them.
        await self.trail.add(events, refusals_of(f"forward {forward}"))
        self.tell(Audited(events))

    @asynccontextmanager
    async def changing(self, change: Change) -> AsyncIterator[Change]:
        """The change is made inside. Raises Unavailable if it cannot be audited, before or after.

        Its intent is stored first, so that a kill at any point leaves an event.
        """
        intent = self._event(change, None)
        try:
            await self.trail.intend(intent)
        except Unavailable as error:
            raise Unavailable(f"The change was not made, because it cannot be audited. {error}") from None
        events = [intent]  # After a fault or a cancellation, nobody knows how far it got.
        try:
            yield change
            events = [] if change.status is None else [self._event(change, change.status)]
        except (Error, OSError):
            events = [self._event(change, 422)]
            raise
        finally:
            try:
                await asyncio.shield(self.trail.add(events, ADMINISTRATIVE, settles=intent["event_id"]))
            except Unavailable as error:
                if change.status == 200:
                    raise Unavailable(
                        f"The change was made, but its outcome cannot be audited. {error}"
                    ) from None
            else:
                self.tell(Audited(events))

    def _event(self, change: Change, status: int | None) -> Event:
        return self.auditor.administrative(
            change.operation,
            change.target,
            status,
            target_type=change.target_type,
            header_id=change.header_id,
            revision=change.revision,
            attributes=change.attributes,
        )

    def tell(self, audited: Audited) -> None:
        for listener in self.listeners:
            listener(audited)


def _is_slow_to_redact(evaluation: Evaluation) -> bool:
    """A refusal, warning or change may quote the request, so all of that is searched for secrets."""
    if evaluation.enforced.outcome is Outcome.PASS:
        return False
    request = evaluation.request
    return is_large(request.params, request.output and request.output.value)


def _unaudited(evaluation: Evaluation, cause: str) -> Evaluation:
    """It replaces any other refusal too, which would have no event to explain it."""
    undecided = structs.replace(evaluation, enforced=Decision(Outcome.PASS))
    return unfinished(undecided, Failure(Reason.AUDIT_UNAVAILABLE, f"its event cannot be stored. {cause}"))
