"""Traces for the notebook: the latest calls, and the sample calls that it sends itself.

A call costs one append here. Redacting and encoding wait until the notebook asks. The notebook
also gets each call as it came, which it needs to judge it again, and never shows.
"""

import asyncio
import base64
import secrets
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import structs
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.mcp import Envelope
from gateway.model import jsontext
from gateway.model.chat import ChatMessage, read_turns
from gateway.model.decision import Outcome
from gateway.model.errors import Error
from gateway.model.reasons import Failure
from gateway.model.request import Request
from gateway.model.trace import Evaluation
from gateway.model.world import Situation
from gateway.redaction import Redactor
from gateway.redaction.removed import removed_from
from gateway.service import Service
from gateway.service.deciding import Sample
from gateway.state import Unavailable
from gateway.state.conversations import matching
from gateway.web.authentication import sample_id
from gateway.web.envelope import answer, refuse
from workbench import both_stages
from workbench.callers import turned_away, with_roles
from workbench.calls import Call, checked_caller, written_caller
from workbench.captured import call_of
from workbench.launch.logged_calls import LoggedCall, chosen_call
from workbench.launch.options import KEPT_CALLS
from workbench.situations import dated

if TYPE_CHECKING:
    from workbench.launch.transcript import Transcript

KEPT_BYTES = 32 * 1024 * 1024
_WEIGH_SECONDS = 0.25
_MOST_SAMPLES = 1000
_LONGEST_ERROR = 400


class CallLog:
    def __init__(self, service: Service) -> None:
        service.observe(self._keep)
        service.observe_errors(self._note_error)
        self._service = service
        self._seen: deque[LoggedCall] = deque(maxlen=KEPT_CALLS)
        self._count = self._version = 0
        self._weighing: asyncio.TimerHandle | None = None
        self._judged: dict[str | None, Evaluation] = {}

    def _keep(self, evaluation: Evaluation, envelope: Envelope) -> None:
        id, output = envelope.request_id, evaluation.request.output
        client = f"session {envelope.session_id}" if envelope.session_id else ""
        if sample := self._service.samples.pop(id, None):
            client = f"sample {id}" if sample.is_staged else "samples"
            _remember(self._judged, id, evaluation)
        elif output and output.kind in ("result", "error") and (call := self._judged.get(id)):
            self._judged[id] = both_stages.joined(call.trace.call or call, evaluation)
        self._count += 1
        self._version += 1
        self._seen.append(LoggedCall(self._count, time.time(), evaluation, envelope, client, self._version))
        if not self._weighing:
            self._weighing = asyncio.get_running_loop().call_later(_WEIGH_SECONDS, self._weigh)

    def _note_error(self, envelope: Envelope, message: str) -> None:
        own = [each for each in self._seen if each.envelope is envelope]
        redactor = self._service.redactor
        for each in own:
            redactor = redactor.knowing_from(each.evaluation)
        if call := next((each for each in own if not each.evaluation.request.output), None):
            self._version += 1
            call.error, call.version = redactor.text(message)[:_LONGEST_ERROR], self._version

    def _weigh(self) -> None:
        self._weighing, room, kept = None, KEPT_BYTES, 0
        for seen in reversed(self._seen):
            if room < 0:
                break
            seen.size = seen.size or _size(seen.evaluation) + len(jsontext.encode(seen.evaluation.chat))
            room, kept = room - seen.size, kept + 1
        while len(self._seen) > kept:
            self._seen.popleft()

    def routes(self) -> list[Route]:
        return [
            Route("/api/v1/launch/traffic", self._traffic),
            Route("/api/v1/launch/scenario", self._scenario),
            Route("/api/v1/launch/timeline", self._timeline),
            Route("/api/v1/launch/samples", self._announce, methods=["POST"]),
            Route("/api/v1/launch/samples/{id}", self._collect, methods=["POST"]),
        ]

    async def _traffic(self, request: HttpRequest) -> Response:
        """The calls that are new or have changed since the log's version `since`. Without it, none."""
        count, version, calls = self._count, self._version, []
        since = int(request.query_params.get("since", version))
        for seen in [seen for seen in self._seen if seen.version > since]:
            conversation = seen.run.conversation and self._service.redactor.text(seen.run.conversation)
            entry = {"number": seen.number, "time": seen.time, "conversation": conversation}
            calls.append(entry | {"error": seen.error} | self._shown(seen.evaluation))
            await asyncio.sleep(0)
        return answer({"count": count, "version": version, "calls": calls})

    async def _scenario(self, request: HttpRequest) -> Response:
        try:
            made, redactor, removed = await self._transcript(request)
        except Error as error:
            return refuse(404, str(error))
        return answer(_packed(made.scenario, redactor.arguments_for(made.scenario), removed))

    async def _timeline(self, request: HttpRequest) -> Response:
        from workbench.launch.timeline import timeline_data

        try:
            made, redactor, removed = await self._transcript(request)
        except Error as error:
            return refuse(404, str(error))
        data = await asyncio.to_thread(timeline_data, made, redactor.learning(removed))
        return answer(data | {"may_lack_calls": self._count > len(self._seen)})

    async def _transcript(self, request: HttpRequest) -> tuple["Transcript", Redactor, list[str]]:
        """The conversation of the `call` with that number, or the one with that id, or else the latest.

        With it come a redactor that knows its secrets, and what the rules took out of its results.
        """
        from workbench.launch.transcript import transcript  # It brings the format of cases with it.

        log, asked = list(self._seen), request.query_params
        if not (chosen := chosen_call(log, asked.get("call"), asked.get("conversation"))):
            raise Error(
                "The gateway holds no such call, or none of that conversation. "
                f"It holds the latest {KEPT_CALLS} calls of its traffic, so choose one of those."
            )
        run, redactor = chosen.run, self._service.redactor
        run = run._replace(conversation=asked.get("conversation", run.conversation))
        latest: Sequence[ChatMessage] = ()
        if run.conversation:
            with suppress(Failure, Unavailable):  # Each call still has the messages that came before it.
                await (ledger := self._service.conversations.ledger(run.caller)).catch_up()
                latest = matching.latest(ledger.threads, run.conversation).chat
        made = await asyncio.to_thread(transcript, log, run, latest, chosen if "call" in asked else None)
        # A call may repeat a secret of another conversation that it was judged under.
        chats = {
            id(chat): chat
            for each in made.evaluations
            if each.other_chats
            for chat in (each.chat, *each.other_chats)
        }
        elsewhere = (secret for chat in chats.values() for secret in redactor.given_away_in(chat or ()))
        removed = [secret for each in made.evaluations for secret in removed_from(each)]
        return made, redactor.with_secrets(*elsewhere), removed

    async def _announce(self, request: HttpRequest) -> Response:
        """The one call with the returned key, and the id as `x-request-id`, is judged as announced."""
        key = secrets.token_urlsafe(32)
        sample = sample_id(key.encode())
        announced = jsontext.loads(await request.body())
        if unknown := [each for each in announced["secrets"] if self._service.redactor.text(each) == each]:
            self._service.hide(*unknown)
        settings, chat = self._service.settings, announced["chat"]
        caller = with_roles(checked_caller(announced["caller"]), settings)
        asked = Request(**announced["request"], caller=caller)
        situation = None
        if (circumstances := announced["circumstances"]) is not None:
            given = Call(asked).given(circumstances).situation or Situation()
            situation = dated(given, asked.time or time.time_ns() // 1_000_000)
        if refused := turned_away(asked, settings):
            if refused.decision.outcome is Outcome.UNDETERMINED:
                return refuse(400, f"The gateway's {refused.decision.message}")
            # The listener will refuse it, and that leaves no trace.
            _remember(self._judged, sample, structs.replace(refused, chat=tuple(read_turns(chat))))
        _remember(self._service.samples, sample, Sample(chat, asked.time, caller, situation))
        return answer({"id": sample, "key": key})

    async def _collect(self, request: HttpRequest) -> Response:
        """A sample's trace, and the response that it got, both redacted."""
        response = jsontext.loads(await request.body())
        self._service.samples.pop(request.path_params["id"], None)
        if not (evaluation := self._judged.pop(request.path_params["id"], None)):
            cause = self._service.redactor.text(jsontext.dumps(response.get("error", response)))
            return refuse(404, f"The gateway answered without judging the call: {cause[:500]}")
        redactor = self._service.redactor.knowing_from(evaluation)
        return answer(self._shown(evaluation) | {"response": redactor.data(response)})

    def _shown(self, evaluation: Evaluation) -> dict[str, Any]:
        redactor, params, chat = self._service.redactor, evaluation.request.params, evaluation.chat
        caller = written_caller(evaluation.request.caller)
        # The notebook gets one conversation, and the call may repeat a secret of another candidate.
        elsewhere = (secret for other in evaluation.other_chats for secret in redactor.given_away_in(other))
        circumstances = call_of(evaluation).circumstances
        original = (
            evaluation.request.namespace,
            caller,
            params,
            chat,
            circumstances,
            redactor.with_secrets(*elsewhere).arguments_for([params, chat, circumstances]),
            list(removed_from(evaluation)),
        )
        return {
            "evaluation": redactor.evaluation(evaluation).to_data(),
            "original": _packed(*original),
        }


def _packed(*parts: Any) -> list[str]:
    """Not as text, which a traceback or a printed answer would show."""
    return [base64.b64encode(jsontext.encode(part)).decode() for part in parts]


def _remember(held: dict[str | None, Any], key: str | None, value: Any) -> None:
    """An interrupted cell leaves its sample behind."""
    held[key] = value
    if len(held) > _MOST_SAMPLES:
        del held[next(iter(held))]


def _size(evaluation: Evaluation) -> int:
    request, traces = evaluation.request, evaluation.traces
    held = [
        request.params,
        request.output and [request.output.value, evaluation.enforced.rewritten],
        [each.arguments for each in evaluation.trace.earlier_calls],
        [[trace.engine_result, *(exchange.request for exchange in trace.exchanges)] for trace in traces],
    ]
    return len(jsontext.dumps(held))
