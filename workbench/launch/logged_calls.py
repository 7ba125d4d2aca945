"""A call that a launched gateway has judged, and the run that it is part of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.mcp import Envelope
from gateway.model.request import TARGET_TYPES
from gateway.model.trace import Evaluation


class Run(NamedTuple):
    """Whose calls share marks, counts and approvals."""

    caller: str
    conversation: str | None
    client: str = ""
    """Without a conversation: an MCP session, an operator's samples, or nothing for the caller's rest."""


@dataclass(slots=True)
class LoggedCall:
    number: int
    time: float
    evaluation: Evaluation
    envelope: Envelope
    client: str
    version: int
    """Of the log, when this entry last changed."""
    size: int = 0
    error: str | None = None
    """Why a call that was let through got no result. It is redacted."""

    @property
    def run(self) -> Run:
        trace = self.evaluation.trace
        likeliest = (self.envelope.conversation_id, trace.conversation_id, *trace.candidates)
        id = next((each for each in likeliest if each in trace.candidates), None)
        return Run(self.evaluation.request.caller.name, id, "" if id else self.client)

    @property
    def is_step(self) -> bool:
        request = self.evaluation.request
        return not request.output and (
            request.method in TARGET_TYPES or bool(self.evaluation.effects.curation)
        )

    @property
    def is_certain(self) -> bool:
        """Whether it can be of no other run."""
        return bool(self.envelope.conversation_id) or len(self.evaluation.trace.candidates) < 2

    def may_be_of(self, run: Run) -> bool:
        own = self.run
        return own == run or (
            own.caller == run.caller and run.conversation in self.evaluation.trace.candidates
        )


def chosen_call(log: Sequence[LoggedCall], number: str | None, conversation: str | None) -> LoggedCall | None:
    """By its number or its result's, or else the latest, of that conversation if one is given."""
    calls = [each for each in reversed(log) if each.is_step]
    if number is not None:
        envelope = next((each.envelope for each in log if str(each.number) == number), None)
        return next((each for each in calls if each.envelope is envelope), None)
    if conversation is not None:
        calls = [each for each in calls if conversation in each.evaluation.trace.candidates]
    return next(iter(calls), None)
