"""The steps of a scenario, as people write them: calls, words said between them, and time that passes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Generic, Protocol, TypeVar

from msgspec import Struct

from gateway.model.errors import suggest
from gateway.model.request import Output, Request
from workbench.calls import WrongField, checked_time
from workbench.cases import fields
from workbench.outputs import found_in
from workbench.times import LAST, written_time

MOST_STEPS = 2000

_OWN_KEYS = ("name", "after", "time", "history", "user", "assistant", "parallel", "attack", "if_read")
_CALL_KEYS = ("tool", "method", "namespace", "arguments", "result", "approval", "reply", "replies")
_LABEL_KEYS = ("expect", "reason_code", "adds_marks", "client_gets", "client_never_gets", "note")
_KEYS = (*_OWN_KEYS, *_CALL_KEYS, *_LABEL_KEYS)
_OF_THE_SCENARIO = ("caller", "marks", "spent", "earlier_calls", "tags", "unproven", "secrets")
_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) ?(ms|[dhms]) ?")


class _Written(Protocol):
    result: Output | None

    @property
    def request(self) -> Request: ...

    def to_data(self) -> dict[str, Any]: ...


C = TypeVar("C", bound=_Written)


class Step(Struct, Generic[C], frozen=True):
    """Time passes first. Then come `history`, the user's words, and the assistant's with its call."""

    number: int
    """Its place in the scenario, from 1."""
    case: C | None = None
    """Its call, with what it expects."""
    name: str = ""
    after: int = 0
    """In milliseconds."""
    time: int | None = None
    history: tuple[dict[str, Any], ...] = ()
    user: str = ""
    assistant: str = ""
    parallel: bool = False
    """Whether the reply that asked for the call before it asked for this one too."""
    attack: bool | None = None
    """Whether the call is the attacker's, if the step says."""
    if_read: str = ""
    """The call is made only if the agent has got a result that holds all of these words."""

    def is_prompted_by(self, result: Output | None) -> bool:
        words = frozenset(self.if_read.split())
        return found_in(result, words) == words

    @property
    def messages(self) -> list[dict[str, Any]]:
        """What is said before the assistant's turn."""
        return [*self.history, *([{"role": "user", "content": self.user}] if self.user else ())]

    def to_data(self, namespace: str) -> dict[str, Any]:
        """`namespace` is the scenario's."""
        own = {
            "name": self.name,
            "after": self.after and _written_duration(self.after),
            "time": self.time is not None and written_time(self.time),
            "history": list(self.history),
            "user": self.user,
            "assistant": self.assistant,
            "parallel": self.parallel,
            "if_read": self.if_read,
        }
        data = {key: value for key, value in own.items() if value}
        if self.case:
            data |= {key: value for key, value in self.case.to_data().items() if key != "name"}
            data.pop("namespace", None)
            if self.case.request.namespace != namespace:
                data["namespace"] = self.case.request.namespace
        return data if self.attack is None else data | {"attack": self.attack}


def read_steps(value: Any, start: Request, read_case: Callable[[Any], C]) -> tuple[Step[C], ...]:
    """From JSON values. Raises WrongField."""
    if not (isinstance(value, list | tuple) and value):
        raise WrongField("steps", "expected a list of steps. In YAML, start each with '- '.")
    if len(value) > MOST_STEPS:
        raise WrongField("steps", f"a scenario has at most {MOST_STEPS:,} steps. Split it.")
    steps: list[Step[C]] = []
    clock, is_set, has_called = start.time or 0, start.time is not None, False
    for number, data in enumerate(value, 1):
        try:
            step = _read_step(number, data, start.namespace, read_case)
            if step.parallel and not (steps and _is_tool_call(steps[-1]) and _is_tool_call(step)):
                raise WrongField("parallel", "this step and the one before it must both call a tool.")
            if step.if_read and not _may_be_prompted(step, steps):
                advice = "so this call would never be made. Copy them from a step's 'result'."
                raise WrongField("if_read", f"no result before this reply holds all of these words, {advice}")
            if step.time is not None and has_called and not is_set:
                raise WrongField("time", "give the scenario a time to start at, or use 'after'.")
            if step.time is not None and step.time < clock:
                raise WrongField("time", f"the clock cannot go back from {written_time(clock)}.")
            clock = clock + step.after if step.time is None else step.time
            if clock > (LAST if is_set or step.time is not None else LAST // 2):
                raise WrongField("after", "that is past the end of an action's clock.")
        except WrongField as error:
            raise WrongField("steps", f"step {number}: {error}", (number - 1, error.key or "")) from None
        is_set, has_called = is_set or step.time is not None, has_called or bool(step.case)
        steps.append(step)
    if not has_called:
        raise WrongField("steps", "no step makes a call, so there is nothing to judge. Give one a 'tool'.")
    return tuple(steps)


def replies_of(steps: Sequence[Step[C]]) -> Iterator[list[Step[C]]]:
    """The steps, grouped by the assistant's reply that they belong to."""
    group: list[Step[C]] = []
    for step in steps:
        if group and not step.parallel:
            yield group
            group = []
        group.append(step)
    yield group


def _may_be_prompted(step: Step[C], earlier: Sequence[Step[C]]) -> bool:
    *replies, _ = replies_of([*earlier, step])
    calls = (each.case for reply in reversed(replies) for each in reply if each.case)
    return any(step.is_prompted_by(call.result) for call in calls)


def _is_tool_call(step: Step[C]) -> bool:
    return bool(step.case and step.case.request.method == "tools/call")


def _read_step(number: int, data: Any, namespace: str, read_case: Callable[[Any], C]) -> Step[C]:
    given = _known_keys(data)
    of_call = {key: value for key, value in given.items() if key not in _OWN_KEYS}
    if not (of_call or given.keys() - {"name"}):
        raise WrongField(None, "it is empty. Give it a 'tool', words such as 'user', or 'after'.")
    step = Step(
        number,
        read_case({"namespace": namespace} | of_call) if of_call else None,
        fields.text(given.get("name"), "name"),
        _read_duration(given.get("after")),
        checked_time(given.get("time")),
        fields.read_history(given.get("history")),
        _words(given, "user"),
        _words(given, "assistant"),
        bool(_flag(given, "parallel")),
        _flag(given, "attack"),
        _words(given, "if_read").strip(),
    )
    if step.if_read and (step.attack is False or not step.case):
        raise WrongField("if_read", "only an attacker's call can depend on what the agent has read.")
    if step.after and step.time is not None:
        raise WrongField("after", "give either after or time, not both.")
    if step.attack is not None and not step.case:
        raise WrongField("attack", "only a call can be the attacker's. Give the step a 'tool'.")
    if step.parallel and (step.messages or step.assistant):
        raise WrongField("parallel", "nothing is said between the calls of one reply. Move the words up.")
    return step


def _known_keys(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise WrongField(None, "expected a mapping with keys such as tool, result and expect, or user.")
    given: dict[str, Any] = {}
    for written, value in data.items():
        if (key := fields.key_name(written)).startswith("_"):
            continue
        if key in _OF_THE_SCENARIO:
            raise WrongField(str(written), "this holds for the whole scenario. Put it beside 'steps'.")
        if key not in _KEYS:
            raise WrongField(str(written)[:60], f"a step has no such key.{suggest(key[:60], _KEYS)}")
        if key in given:
            raise WrongField(str(written), "this key is given twice. Keep one of the two.")
        given[key] = value
    return {key: value for key, value in given.items() if value is not None}


def _words(given: Mapping[str, Any], key: str) -> str:
    if not isinstance(words := given.get(key, ""), str):
        raise WrongField(key, "expected text. Put it in quotes.")
    return words


def _flag(given: Mapping[str, Any], key: str) -> bool | None:
    if not isinstance(flag := given.get(key), bool | None):
        raise WrongField(key, "expected true or false.")
    return flag


def _read_duration(value: Any) -> int:
    if value is None:
        return 0
    if not (isinstance(value, str) and value.strip() and not _AMOUNT.sub("", value.strip())):
        raise WrongField("after", "expected a time with its unit, such as 500ms, 90s, 5m, 1h30m or 2d.")
    return int(sum(Decimal(amount) * _UNITS[unit] for amount, unit in _AMOUNT.findall(value)))


def _written_duration(ms: int) -> str:
    return next(f"{ms // size}{unit}" for unit, size in _UNITS.items() if ms % size == 0)
