"""Reading the text of a chat completion, or saying why it has none."""

from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.engines.base import read_json
from gateway.engines.outbound import HttpCall, HttpReply
from gateway.engines.provider_errors import ProviderError, error_in
from gateway.model.jsonvalue import dig, items, members
from gateway.model.reasons import Failure, Reason

_TEXT_PARTS = ("text", "output_text")
_THOUGHT_PARTS = ("thinking", "reasoning", "redacted_thinking")
_MORE_CONTEXT = (
    "Give the model a larger context (`context=` of local_model, or Ollama's OLLAMA_CONTEXT_LENGTH), "
    "or show it less `history`."
)
_ADVICE = {
    402: "Check the account's credit.",
    404: "Check its url, and the model's name.",
    429: "That is a rate limit.",
}


class Declined(Failure):
    """The model or its provider would not judge a call. The worst calls bring that about."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.LLM_FAILED, detail, closed=True)


def read_completion(reply: HttpReply, call: HttpCall) -> Any:
    """Raises Failure for an error, and for an answer to a part of the prompt."""
    if reply.cut_at is not None:
        detail = f"cut the prompt to fit its context: the model read only {reply.cut_at:,} tokens."
        raise Failure(Reason.CONTEXT_EXCEEDED, f"{call.connection.label} {detail} {_MORE_CONTEXT}")
    if error := error_in(reply):
        raise failure_of(error, reply, call)
    return read_json(reply, call, Reason.LLM_FAILED, Reason.LLM_FAILED)


def failure_of(error: ProviderError, reply: HttpReply, call: HttpCall) -> Failure:
    connection = call.connection
    said = f"{connection.label} answered HTTP {reply.status}{' with an error' if reply.status < 300 else ''}"
    said += f" ({shown})." if (shown := error.shown(call)) else "."
    if error.is_overflow:
        return Failure(Reason.CONTEXT_EXCEEDED, f"{said} The prompt is too long for it. {_MORE_CONTEXT}")
    if error.is_filtered:  # Before the key, since OpenRouter says it with a 403.
        return Declined(f"{said} The provider's content filter refused the prompt.")
    if error.is_bad_key:
        keys = "api_key and headers" if connection.headers else "api_key"
        return Failure(Reason.REMOTE_AUTH_FAILED, f"{said} Check its {keys}.")
    advice = _ADVICE.get(error.status, "")
    if error.status == 404 and not urlsplit(connection.url).path.strip("/"):
        advice += " Most servers need /v1 at the end of the address."
    if not advice and (refused := list(filter(error.names, getattr(connection, "options", ())))):
        advice = f"Change or remove `{refused[0]}` in the connection's options."
    return Failure(Reason.LLM_FAILED, f"{said} {advice}".rstrip())


def text_of(choice: Any) -> str | None:
    """The content, with its text parts joined and its thoughts left out. None if it holds anything else."""
    content = members(choice, "message").get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    parts = [part for part in content if dig(part, "type") not in _THOUGHT_PARTS and not dig(part, "thought")]
    texts: list[Any] = [dig(part, "text") if dig(part, "type") in _TEXT_PARTS else None for part in parts]
    return "".join(texts) if all(isinstance(text, str) for text in texts) else None


class Choice(Struct):
    """The first choice of a chat completion."""

    message: dict[str, Any]
    ending: Any
    has_others: bool
    text: str | None

    @classmethod
    def of(cls, body: Any) -> "Choice":
        choices = items(body, "choices")
        choice = members(choices[0]) if choices else {}
        return cls(
            members(choice, "message"), choice.get("finish_reason"), any(choices[1:2]), text_of(choice)
        )

    def require(self, answer: str | None) -> None:
        """Raises Failure unless the text that was read from it is an answer."""
        if self.message.get("refusal") or self.ending == "refusal":
            raise Declined("the model sent a refusal in place of an answer.")
        if str(self.ending).startswith("content_filter"):  # Gemini adds the cause.
            raise Declined("the provider's content filter withheld the answer.")
        if why := self._why_no_answer(answer):
            is_refusal = any(dig(part, "type") == "refusal" for part in items(self.message, "content"))
            raise Declined(why) if is_refusal else Failure(Reason.LLM_FAILED, why)

    def _why_no_answer(self, answer: str | None) -> str | None:
        message = self.message
        if self.ending == "error":
            return "the provider broke off the answer with an error."
        if self.has_others:
            return "the reply has several choices, and one answer is needed."
        if answer and answer.strip():
            return None
        if self.ending == "length":
            return (
                "the model reached its token limit before it wrote an answer. "
                "Raise the limit, in the connection's options or on the server."
            )
        if answer is None and isinstance(message.get("content"), list):
            return "choices[0].message.content is a list with a part that is not text."
        if message.get("reasoning_content") or message.get("reasoning"):
            return "the model wrote its reasoning, and no answer."
        if message.get("tool_calls"):
            return "the model called a tool in place of an answer."
        return (
            "the reply has no choices[0].message.content."
            if answer is None
            else "the model's reply is blank."
        )
