"""The `llm` engine: an OpenAI-compatible chat completion, with one correction if it misses the schema."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.config import Settings
from gateway.config.connections import LlmConnection
from gateway.config.evaluators import HistoryMode, LlmEngine
from gateway.engines import prompt, wrapping
from gateway.engines.base import Engine, Query, exchange, require_whole
from gateway.engines.completions import Choice, Declined, read_completion
from gateway.engines.outbound import HttpCall, Outbound
from gateway.engines.schema import ResultSchema
from gateway.model import jsontext
from gateway.model.jsonvalue import members
from gateway.model.reasons import Failure, Reason
from gateway.model.trace import Note, Trace

_MOST_NOTES = 5


class Llm(Engine):
    def __init__(
        self,
        definition: LlmEngine,
        connection: LlmConnection,
        settings: Settings,
        history: HistoryMode | None,
    ) -> None:
        self._definition = definition
        self._connection = connection
        self._limits = settings.limits
        self._style = prompt.STYLES[settings.target]
        self._unwraps = self._style is not prompt.WANAKU
        self._history = history or (None if settings.target == "wanaku" else settings.history)
        """None for Wanaku's own."""
        self._schema = None if definition.result_schema is None else ResultSchema(definition.result_schema)

    def verify(self, text: str) -> str | None:
        return self._schema.error(text) if self._schema else None

    async def answer(self, query: Query, outbound: Outbound) -> str:
        trace = query.trace
        about = prompt.about_tool(query, self._definition.tool) if self._definition.tool else {}
        if self._style.argument_limit is None:
            require_whole(query.arguments, self._limits.argument_bytes)
        if about:
            require_whole(about, self._limits.argument_bytes, "the tool's description and annotations")
        if self._history:
            turns = [shown] if (shown := query.history(self._history, self._limits.history_bytes)) else []
        else:
            turns = prompt.wanaku_turns(query.conversation())
        if not query.request.output:
            self._note_differences(query, has_history=bool(turns))
        message = prompt.user_message(query, turns, self._definition.operation, self._style)
        if about:
            message += prompt.tool_section(about)
        if output := query.request.output:
            message += prompt.output_section(output, query.output_texts(self._limits))

        try:
            return await self._corrected(message, outbound, trace)
        except Declined as failure:
            failure.closed = self._unwraps  # Wanaku leaves it to `on_failure`.
            raise

    async def _corrected(self, message: str, outbound: Outbound, trace: Trace) -> str:
        reading, error = await self._ask(message, outbound, trace)
        if self._schema and error:
            reply, schema = trace.exchanges[-1].reply or "", jsontext.dumps(self._schema.schema)
            reading, error = await self._ask(
                self._style.correction(message, reply, error, schema), outbound, trace
            )
        if error:
            doubt = reading.doubt or ("two answers" if wrapping.has_two_answers(reading.answer) else None)
            cause = (
                f" The reply holds {held}." if (held := doubt or wrapping.wrapping(reading.answer)) else ""
            )
            detail = f"the corrected reply misses result_schema too: {error}.{cause}"
            raise Failure(Reason.SCHEMA_INVALID, detail, closed=bool(doubt) and self._unwraps)
        if reading.doubt:  # An action that searched it for a label could find the wrong one.
            raise Failure(Reason.LLM_FAILED, f"the reply holds {reading.doubt}.", closed=True)
        return reading.answer

    async def _ask(
        self, message: str, outbound: Outbound, trace: Trace
    ) -> tuple[wrapping.Reading, str | None]:
        """The reply, and how it misses the schema."""
        call = chat_call(self._connection, self._definition.prompt, message, self._limits.model_timeout_ms)
        response, record = await exchange(outbound, call, trace)
        completion = read_completion(response, call)
        if usage := members(completion, "usage"):
            record.prompt_tokens = _count(usage.get("prompt_tokens"))
            record.completion_tokens = _count(usage.get("completion_tokens"))

        choice = Choice.of(completion)
        text, is_cut_short = choice.text, choice.ending == "length"
        if not self._unwraps and isinstance(choice.message.get("content"), list):
            record.reply = ""
            raise Failure(
                Reason.LLM_FAILED, "choices[0].message.content is a list, and Wanaku needs a string."
            )
        reply = text or ""
        if self._unwraps:
            asked = message.partition(prompt.CORRECTION)[0]
            reading = wrapping.read(reply, asked, is_cut_short=is_cut_short)
        else:
            reading = wrapping.Reading("", "", reply, "")
        record.reply = ""
        choice.require(text and reading.answer)
        record.reply = reply
        if is_cut_short:
            trace.notes.append(Note("hint", "The model reached its token limit, so its reply is cut short."))
        if len(trace.exchanges) == 1:
            trace.notes += _notes_on(reply, reading, response.refused)
        record.schema_error = self.verify(reading.answer)
        return reading, record.schema_error

    def _note_differences(self, query: Query, *, has_history: bool) -> None:
        differences = list(islice(prompt.wanaku_differences(query.arguments), _MOST_NOTES))
        if self._style is not prompt.WANAKU:
            if has_history:
                differences.append(
                    "Wanaku's history leaves out the latest reply and all tool calls, "
                    f"and cuts each message at {prompt.WANAKU.message_limit} bytes."
                )
            if query.request.method == "tools/list" and self._definition.operation != "filter":
                differences.append("Wanaku shows the judge no tools unless `operation` is `filter`.")
        query.trace.notes += [Note("portability", text) for text in differences]


def chat_call(connection: LlmConnection, system: str, message: str, default_timeout_ms: int) -> HttpCall:
    # No `response_format`: forcing the shape makes a weak model's refusal come out as a confident label.
    body = {
        "model": connection.model,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": message}],
        "temperature": 0.0,
    }
    if connection.options:
        body = {key: value for key, value in (body | connection.options).items() if value is not None}
    return HttpCall(connection, "/chat/completions", body, connection.timeout_ms or default_timeout_ms)


def _notes_on(reply: str, reading: wrapping.Reading, refused: tuple[str, ...]) -> Iterator[Note]:
    for default in refused:
        yield Note("portability", f"The model refuses {default}, so it was left out. Wanaku always sends it.")
    if reading.answer != reply:
        yield Note(
            "portability", f"The reply holds {wrapping.wrapping(reply)}, which Wanaku does not take off."
        )
    elif wrapper := wrapping.wrapping(reply):
        yield Note("hint", f"The reply holds {wrapper}, and is taken as it is. Ask for the bare answer.")


def _count(value: Any) -> int | None:
    return value if type(value) is int else None
