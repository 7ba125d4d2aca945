"""The place where a run's requests to engines are counted, and can be watched."""

from msgspec import Struct

from gateway.engines.outbound import HttpCall, HttpReply
from gateway.model.errors import Error
from gateway.model.reasons import Failure, Reason
from gateway.model.trace import Evaluation
from workbench.calls import Call
from workbench.compiled import CompiledProject
from workbench.replies.recorder import RecordingOutbound
from workbench.suite.cost import Meter


class Watcher:
    """Follows a run's requests. This one does nothing with them."""

    async def before(self, request: HttpCall, recording: RecordingOutbound) -> None:
        """Of each request that no script answers, before it is replayed or sent."""

    def answered(self, request: HttpCall, reply: HttpReply | None) -> None:
        """Of the same requests, with the reply if one came."""

    def after(self, project: CompiledProject, call: Call, evaluation: Evaluation) -> None:
        """Of each call, once it is judged."""


class MeteredOutbound(Struct):
    """The outbound seam of one evaluation."""

    recording: RecordingOutbound
    meter: Meter
    watcher: Watcher | None
    dollars: float | None = 0.0
    """None once a reply was missing or made up."""

    async def post(self, call: HttpCall) -> HttpReply:
        so_far, self.dollars = self.dollars, None
        if self.watcher:
            try:
                await self.watcher.before(call, self.recording)
            except (Error, OSError) as error:  # The pipeline would pass it off as the engine's.
                self.recording.error = error
                raise Failure(Reason.NO_REPLY, str(error)) from error
        reply = None
        try:
            reply = await self.recording.post(call)
        finally:
            if self.watcher:
                self.watcher.answered(call, reply)
        dollars = self.meter.count_reply(call.connection, reply)
        if so_far is not None and dollars is not None:
            self.dollars = so_far + dollars
        return reply
