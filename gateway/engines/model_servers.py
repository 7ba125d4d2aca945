"""Asking a live model, despite two habits of its server: refusing a default of ours, and cutting a prompt.

Both are met below the outbound seam, so a request has one recording whichever server answered it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import structs

from gateway.config.connections import LlmConnection
from gateway.engines.base import size_of
from gateway.engines.completions import failure_of
from gateway.engines.outbound import HttpCall, HttpReply, Interrupted
from gateway.engines.provider_errors import ProviderError, error_in
from gateway.model import jsontext
from gateway.model.jsonvalue import members
from gateway.model.reasons import Failure, Reason

TEMPERATURE, SYSTEM_ROLE = "temperature", "the system role"

_FILLER = " a"
"""One token, however often it is repeated."""
_LEAST_FILLER = 16
_SHORT_TOKENS = 500
_SHORT_BYTES = 1500
_LONG_BYTES = 12_000
_MOST_BYTES_A_TOKEN = 6
_TOKENIZING_MS = 3000
_OLLAMA_STEP = 64


class ModelServers:
    def __init__(self, send: Callable[[HttpCall], Awaitable[HttpReply]]) -> None:
        self._send = send
        self._refused: dict[tuple[str, str, str], tuple[str, ...]] = {}
        self._is_ollama: dict[str, bool] = {}
        """By URL, as its last answer showed."""

    async def post(self, call: HttpCall, connection: LlmConnection) -> HttpReply:
        model = (connection.url, connection.model, repr(connection.options))
        refused = self._refused.get(model, ())
        # Ollama would read a cut prompt to its end before we could refuse it, which can take minutes.
        is_long = self._is_ollama.get(connection.url) and _size(call) >= _LONG_BYTES
        if is_long and (overflow := await self._overflow(call)):
            return overflow
        while True:
            sent = _without(refused, call)
            try:
                reply = await self._send(sent)
            except Failure as failure:
                if failure.reason is Reason.REMOTE_TIMEOUT and (overflow := await self._overflow(sent)):
                    return overflow
                raise
            if not (error := error_in(reply)):
                break
            if not (default := _refused_default(error, sent, connection)):
                return reply
            refused += (default,)
        if refused:  # Only a success is remembered: an error may merely echo a caller's words.
            self._refused[model] = refused
            reply = structs.replace(reply, refused=refused)
        cut_at = await self._cut_at(sent, reply)
        return reply if cut_at is None else structs.replace(reply, cut_at=cut_at)

    async def _overflow(self, call: HttpCall) -> HttpReply | None:
        """Ollama's word that the prompt is too long, if the server is that and it is.

        A cut prompt fills the context, and so is slow to read and may time out. Its own API says so at once.
        """
        url = call.connection.url.rstrip("/")
        if not (url.endswith("/v1") and self._is_ollama.get(call.connection.url, True)):
            return None
        if _size(call) < _SHORT_BYTES:
            return None
        body = {key: call.body[key] for key in ("model", "messages")}
        body |= {"stream": False, "truncate": False, "options": {"num_predict": 1}}
        native = call.connection.model_copy(update={"url": url.removesuffix("/v1")})
        try:
            reply = await self._send(HttpCall(native, "/api/chat", body, _TOKENIZING_MS))
        except Failure:
            return None
        return reply if (error := error_in(reply)) and error.is_overflow else None

    async def _cut_at(self, call: HttpCall, reply: HttpReply) -> int | None:
        """The tokens that the model read, if that was not all of them.

        A server that cuts reports the same count for every prompt that is too long. So the prompt is sent
        again a little longer, and the count must grow. That needs no tokenizer, and no size of the context.
        """
        read, written, is_ollama = _usage(reply)
        self._is_ollama[call.connection.url] = is_ollama
        if not may_be_cut(call, read, written, is_ollama):
            return None
        if is_ollama and _is_round(read, _OLLAMA_STEP) and await self._overflow(call):
            return read
        # Ollama also drops the prompt's start when its own answer fills the context, so that must fit too.
        filler = _FILLER * max(_LEAST_FILLER, written if is_ollama else 0)
        *earlier, last = call.body["messages"]
        body = call.body | {"messages": [*earlier, last | {"content": last["content"] + filler}]}
        check = structs.replace(call, body=body | {"max_tokens": 1} if is_ollama else body)
        try:
            second = await self._send(check)
            if error := error_in(second):
                if error.is_overflow:  # It refuses what does not fit, and so has cut nothing.
                    return None
                failure = failure_of(error, second, check)
                raise Interrupted(failure.reason, failure.detail) if error.may_pass else failure
            if not (read_now := _usage(second)[0]):
                raise Failure(Reason.LLM_FAILED, "the reply has no usage.prompt_tokens.")
        except Failure as failure:
            detail = f"the check that the model read the whole prompt failed: {failure.detail}"
            kind = Interrupted if isinstance(failure, Interrupted) else Failure
            raise kind(failure.reason, detail, closed=True) from None
        # Others may count only what they had not cached, or route the two to different templates.
        is_cut = read_now < read + max(written, 1) if is_ollama else read_now == read
        return read if is_cut else None


def _refused_default(error: ProviderError, sent: HttpCall, connection: LlmConnection) -> str | None:
    """What an author wrote in `options` is never changed."""
    if error.is_bad_key or error.is_overflow or error.is_filtered or error.may_pass:
        return None
    if TEMPERATURE in sent.body and TEMPERATURE not in connection.options and error.names(TEMPERATURE):
        return TEMPERATURE
    return SYSTEM_ROLE if len(sent.body["messages"]) > 1 and error.refuses_system_role else None


def _without(refused: tuple[str, ...], call: HttpCall) -> HttpCall:
    if not refused:
        return call
    body = {key: value for key, value in call.body.items() if key not in refused}
    if SYSTEM_ROLE in refused:
        content = "\n\n".join(message["content"] for message in body["messages"])
        body["messages"] = [{"role": "user", "content": content}]
    return structs.replace(call, body=body)


def _usage(reply: HttpReply) -> tuple[int, int, bool]:
    """The tokens read and written, and whether the server is Ollama."""
    try:
        body = members(jsontext.loads(reply.body))
    except ValueError:
        body = {}
    usage = members(body, "usage")
    read, written = _tokens(usage.get("prompt_tokens")), _tokens(usage.get("completion_tokens"))
    return read, written, body.get("system_fingerprint") == "fp_ollama"


def _tokens(count: Any) -> int:
    return count if type(count) is int and 0 < count < 10**7 else 0


def may_be_cut(call: HttpCall, read: int, written: int, is_ollama: bool) -> bool:
    """Whether a second request is worth its cost. It alone decides."""
    if not read:
        return False
    if is_ollama and read + written >= _SHORT_TOKENS:
        return True
    if not is_ollama and read < _SHORT_TOKENS:
        return False
    size = _size(call)
    steps = (_OLLAMA_STEP,) if is_ollama else (512, 1000) if read > 1000 else (512,)
    is_round = size > read and any(_is_round(read, step) for step in steps)
    return is_round or size > _MOST_BYTES_A_TOKEN * read


def _is_round(tokens: int, step: int) -> bool:
    """Ollama cuts to its context, or to half of that and a few tokens. Behind a proxy only this shows it."""
    return (tokens + 1) % step <= 5


def _size(call: HttpCall) -> int:
    return size_of(message["content"] for message in call.body["messages"])
