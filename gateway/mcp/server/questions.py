"""Carrying a server's questions (sampling, elicitation, roots) from one era to the other.

A legacy server asks in the middle of a call. A modern one ends the call with `input_required`, and the
client calls again with the answers.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from gateway.mcp.client.session import Downstream, mark_retrieved, shared_result
from gateway.mcp.protocol import (
    ANSWER_SECONDS,
    INTERNAL_ERROR,
    QUESTIONS,
    Headers,
    JsonObject,
    RpcError,
    refusal,
)
from gateway.mcp.server.inbound import invalid_params
from gateway.mcp.server.sessions import ClientRequest
from gateway.mcp.sharing import to_give_up
from gateway.model.jsonvalue import members

MAX_ROUNDS = 100
_IDLE_ROUND_SECONDS = 0.25


async def next_round(request: ClientRequest, pending: JsonObject) -> JsonObject:
    """Put a modern server's questions to a legacy client. Returns the params to call again with."""
    answers = {}
    questions = members(pending, "inputRequests")
    for key in questions:
        method, params = (
            str(members(questions, key).get("method")),
            members(members(questions, key), "params"),
        )
        if QUESTIONS.get(method) not in request.capabilities:
            message = f"the server needs {method[:80]}, which this client did not offer in a session"
            raise refusal(INTERNAL_ERROR, "missing_client_capability", message)
        if params.get("mode") == "url":
            params = {"elicitationId": secrets.token_hex(8)} | params
        answers[key] = await request.ask_unjudged(method, params)
    if not questions:
        await asyncio.sleep(_IDLE_ROUND_SECONDS)
    state = {"requestState": pending["requestState"]} if pending.get("requestState") is not None else {}
    return (
        _call_params(request.params)
        | {"_meta": request.meta}
        | state
        | ({"inputResponses": answers} if answers else {})
    )


def _call_params(params: JsonObject) -> JsonObject:
    return {key: params[key] for key in ("name", "uri", "arguments") if params.get(key) is not None}


def _identity(request: ClientRequest, client: Headers) -> object:
    """What stays the same from one round of a call to the next."""
    return request.caller.name, request.namespace, request.method, _call_params(request.params), client


class _ParkedCall:
    """A call to a legacy server that stays open between the rounds of a modern client."""

    state: str
    expiry: asyncio.TimerHandle

    def __init__(
        self, request: ClientRequest, client: Headers, call: Callable[[Downstream], Awaitable[JsonObject]]
    ) -> None:
        self.identity = _identity(request, client)
        self.caller = request.caller.name
        self.request: ClientRequest | None = request
        self.questions: dict[str, tuple[JsonObject, asyncio.Future[JsonObject]]] = {}
        self.changed = asyncio.Event()
        self.task = asyncio.ensure_future(call(self))
        self.task.add_done_callback(lambda _: self.changed.set())
        self.task.add_done_callback(mark_retrieved)

    def notify(self, message: JsonObject) -> None:
        if self.request:
            self.request.notify(message)

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        key = secrets.token_hex(4)
        answer: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
        self.questions[key] = ({"method": method, "params": params}, answer)
        self.changed.set()
        try:
            return await answer
        finally:
            self.questions.pop(key, None)

    def take(self, answers: JsonObject) -> None:
        for key in [key for key in self.questions if isinstance(answers.get(key), dict)]:
            _, answer = self.questions.pop(key)
            if not answer.done():
                answer.set_result(answers[key])

    def abandon(self) -> None:
        self.task.cancel()
        for _, answer in self.questions.values():
            if not answer.done():
                answer.set_exception(RpcError(INTERNAL_ERROR, "the client did not answer"))


class ParkedCalls:
    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._parked: dict[str, _ParkedCall] = {}

    async def start(
        self, request: ClientRequest, client: Headers, call: Callable[[Downstream], Awaitable[JsonObject]]
    ) -> JsonObject:
        """`client` is what the server was told of who is asking."""
        request.was_sent = True
        return await self._advance(_ParkedCall(request, client, call))

    async def resume(self, request: ClientRequest, client: Headers) -> JsonObject:
        """An unknown state is an error, because starting afresh could run the call twice."""
        state = request.params["requestState"]
        parked = self._parked.get(state) if isinstance(state, str) else None
        if not parked or parked.identity != _identity(request, client):
            raise invalid_params("requestState is unknown, expired, or belongs to another request")
        del self._parked[state]
        parked.expiry.cancel()
        parked.request = request
        parked.take(members(request.params, "inputResponses"))
        return await self._advance(parked)

    def give_up(self, state: object) -> None:
        """Its client will never hear of this state."""
        if isinstance(state, str) and (parked := self._parked.get(state)):
            self._abandon(parked)

    def _abandon(self, parked: _ParkedCall) -> None:
        del self._parked[parked.state]
        parked.expiry.cancel()
        parked.abandon()

    async def _advance(self, parked: _ParkedCall) -> JsonObject:
        try:
            while not (parked.task.done() or parked.questions):
                parked.changed.clear()
                await parked.changed.wait()
            if parked.task.done():
                return await shared_result(parked.task)
            if len(self._parked) >= self._max_calls:
                if not (old := to_give_up(self._parked.values(), parked.caller)):
                    raise refusal(INTERNAL_ERROR, "too_many_sessions", "too many calls are waiting for input")
                self._abandon(old)
        except BaseException:
            parked.abandon()
            raise
        state = parked.state = secrets.token_urlsafe(24)
        parked.expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._abandon, parked)
        self._parked[state] = parked
        parked.request = None
        requests = {key: question for key, (question, _) in parked.questions.items()}
        return {"result": {"resultType": "input_required", "inputRequests": requests, "requestState": state}}
