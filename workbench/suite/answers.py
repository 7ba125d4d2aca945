"""What a judge said about a call: its reply, the reason in it, and the numbers in it."""

import re
from typing import Any

from msgspec import MsgspecError, Struct, json

from gateway.model import jsontext
from gateway.model.jsonvalue import as_value, dig
from gateway.model.trace import ReplySource, Trace
from gateway.redaction import Redactor

_NUMBER = re.compile(r"\s*-?\d")
_NUMBER_MEMBER = re.compile(f'":{_NUMBER.pattern}')
_REASONS = ("reason", "reasoning", "explanation", "rationale")
_DEEPEST = 3
_LARGEST = 1e15
_decode = json.Decoder().decode


class Answer(Struct, frozen=True, gc=False):
    """Its text is not redacted, so it shows none by itself."""

    evaluator: str
    engine: str | None
    source: ReplySource | None
    text: str

    def shown(self, redactor: Redactor) -> str:
        value = as_value(self.text)
        if isinstance(value, dict | list) and (clean := redactor.data(value)) != value:
            return redactor.text(jsontext.dumps(clean))
        return redactor.text(self.text)

    @property
    def numbers(self) -> dict[str, float]:
        """By their dotted key. A reply that is just a number is a `score`."""
        if not (_NUMBER_MEMBER.search(self.text) or _NUMBER.match(self.text)):
            return {}
        try:
            value = _decode(self.text)  # Several times as quick as the strict reader, and only for a chart.
        except (ValueError, RecursionError, MsgspecError):
            return {}
        if self.engine == "typesafe-system-one":
            value = {"probability": dig(value, "answer", "noul")}
        return _numbers(value if isinstance(value, dict) else {"score": value}, "", _DEEPEST)

    def __repr__(self) -> str:
        return f"Answer(of {self.evaluator!r})"


def answers_in(traces: list[Trace], deciding: Trace) -> tuple[Answer, ...]:
    """In order, except that the deciding evaluator's is last."""
    answers: list[Answer] = []
    last: list[Answer] = []
    for each in traces:
        if not (each.exchanges and (record := each.evaluator)):
            continue
        exchange = each.exchanges[-1]
        # What an action gets of OPA's decision is mostly wrapping.
        if text := exchange.reply if record.engine == "opa" else each.engine_result or exchange.reply:
            answer = Answer(record.name or "", record.engine, exchange.source, text)
            (last if each is deciding else answers).append(answer)
    return (*answers, *last)


def reason_in(reply: str) -> str:
    value = as_value(reply)
    return next((text for key in _REASONS if isinstance(text := dig(value, key), str) and text), reply)


def _numbers(members: dict[str, Any], prefix: str, depth: int) -> dict[str, float]:
    found = {}
    for key, value in members.items():
        if type(value) in (int, float):
            if abs(value) < _LARGEST:
                found[prefix + key] = float(value)
        elif type(value) is dict and depth > 1:
            found |= _numbers(value, f"{prefix}{key}.", depth - 1)
    return found
