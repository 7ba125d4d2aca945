"""What all engines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import chain
from time import perf_counter
from typing import Any, ClassVar

from msgspec import Struct

from gateway.config.evaluators import HistoryMode
from gateway.config.settings import Limits
from gateway.engines.outbound import HttpCall, HttpReply, Outbound
from gateway.model import jsontext, output_text
from gateway.model.catalog import Catalog, Entry
from gateway.model.conversation import Conversation, Message
from gateway.model.reasons import Failure, Reason
from gateway.model.request import DEFAULT_NAMESPACE, Request
from gateway.model.trace import Exchange, Note, Trace
from gateway.model.world import Surroundings

_ONLY_PRESENT = Note(
    "hint",
    "What came before the agent's present context is over `limits.history_bytes`, so of that the model "
    "was shown only the user's words.",
)


class Query(Struct):
    request: Request
    arguments: dict[str, str]
    """The request's arguments as text."""
    world: Surroundings
    trace: Trace

    def conversation(self) -> Conversation:
        return self.world.conversation(self.trace.conversation_id or "")

    def history(self, mode: HistoryMode, limit: int) -> tuple[Message, ...]:
        """What a model is shown: all that the mode covers, or else the call is refused."""
        if mode == "none":
            return ()
        conversation = self.conversation()
        messages = conversation.intent if mode == "intent" else conversation.messages
        if (size := _size(messages)) > limit and mode == "full" and conversation.present != messages:
            # Compacting is how an agent gets back under the budget.
            size = _size(messages := conversation.present)
            self.trace.notes.append(_ONLY_PRESENT)
        if size > limit:
            detail = f"the conversation is {size:,} bytes, and a model is shown at most {limit:,}"
            advice = "" if mode == "intent" else ". For long runs, give the evaluator `history: intent`"
            raise Failure(Reason.HISTORY_TOO_LARGE, detail + advice)
        return messages

    def context(self) -> dict[str, Any]:
        """The request as JSON, with the tools if it asks for their list."""
        request, tools = self.request, []
        if request.method == "tools/list":
            self.trace.notes.append(Note("portability", "Wanaku sends this engine an empty `tools` list."))
            offered = offered_tools(self.world.catalog, request.namespace)
            tools = [{"name": tool.name, "description": tool.description} for tool in offered]
        return {
            "method": request.method,
            "tool_name": request.target,
            "arguments": self.arguments,
            "tools": tools,
            **self.shown_output(),
        }

    def shown_output(self) -> dict[str, Any]:
        """The member `output` for an engine that reads JSON. A call has none."""
        if not (output := self.request.output):
            return {}
        text = "\n".join(output_text.texts(output))
        return {"output": {"kind": output.kind, "text": text, "json": output.value}}

    def output_texts(self, limits: Limits) -> list[str]:
        """What a model is shown of the output: all of its text, or else it is withheld."""
        texts = output_text.texts(self.request.output) if self.request.output else []
        if (size := size_of(texts)) > (limit := limits.result_bytes):
            detail = f"the result's text is {size:,} bytes, and a model is asked to judge at most {limit:,}"
            raise Failure(Reason.RESULT_TOO_LARGE, detail)
        return texts


def offered_tools(catalog: Catalog, namespace: str) -> list[Entry]:
    """What a curator may choose from. Other namespaces stay private, and earlier copies change nothing."""
    tools = (*catalog.listed("tool", DEFAULT_NAMESPACE), *catalog.listed("tool", namespace))
    return list({tool.name: tool for tool in tools if tool.copied_from is None}.values())


class Engine(ABC):
    external: ClassVar[bool] = True
    """Whether it makes network calls, which basic audit skips."""

    @abstractmethod
    async def answer(self, query: Query, outbound: Outbound) -> str: ...

    def verify(self, text: str) -> str | None:
        """What is wrong with the text under the result schema, if there is one."""
        return None


async def exchange(outbound: Outbound, call: HttpCall, trace: Trace) -> tuple[HttpReply, Exchange]:
    """Make the call and trace it, even if no reply comes."""
    record = Exchange(call.body)
    trace.exchanges.append(record)
    started = perf_counter()
    try:
        reply = await outbound.post(call)
    finally:
        record.ms = (perf_counter() - started) * 1000
    record.status, record.source = reply.status, reply.source
    return reply, record


def read_json(reply: HttpReply, call: HttpCall, bad_status: Reason, bad_body: Reason) -> Any:
    """It does not read an error's body: servers echo keys and requests in it."""
    if reply.status in (401, 403):
        detail = (
            f"{call.connection.label} answered HTTP {reply.status}. Check its {call.connection.secret_key}."
        )
        raise Failure(Reason.REMOTE_AUTH_FAILED, detail)
    if not 200 <= reply.status < 300:
        advice = {404: " Check its url, and the model's name.", 429: " That is a rate limit."}
        raise Failure(
            bad_status, f"{call.connection.label} answered HTTP {reply.status}.{advice.get(reply.status, '')}"
        )
    if len(reply.body) > call.max_bytes:
        raise Failure(bad_body, f"{call.connection.label} answered with more than {call.max_bytes:,} bytes.")
    try:
        return jsontext.loads(reply.body)
    except ValueError:
        raise Failure(bad_body, f"{call.connection.label} did not answer with JSON. Check its url.") from None


def require_whole(texts: dict[str, str], limit: int, what: str = "the arguments") -> None:
    """A model judges all of a call or none of it."""
    size = size_of([*texts, *texts.values()])
    if size > limit:
        detail = f"{what} are {size:,} bytes, and a model is asked to judge at most {limit:,}"
        raise Failure(Reason.INPUT_TOO_LARGE, detail)


def _size(messages: Iterable[Message]) -> int:
    return size_of(chain.from_iterable(messages))


def size_of(texts: Iterable[str]) -> int:
    text = "".join(texts)
    return len(text if text.isascii() else text.encode(errors="surrogatepass"))
