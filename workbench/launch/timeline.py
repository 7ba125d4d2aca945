"""A live conversation as a person reads it: who said what, and what became of each call."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gateway.model import jsontext
from gateway.model.chat import ChatMessage, text_of
from gateway.redaction import Redactor
from workbench.display import Shown

if TYPE_CHECKING:
    from workbench.launch.transcript import Made, Transcript

LONGEST_TEXT = 2000


class Timeline(Shown):
    template = "timeline"

    def __init__(self, data: dict[str, Any]) -> None:
        self.conversation: str | None = data["conversation"]
        """None for the calls of one client that no conversation explains."""
        self.caller: str = data["caller"]
        self.may_lack_calls: bool = data["may_lack_calls"]
        """Whether the gateway has dropped older calls, of this conversation or another."""
        self.entries: list[dict[str, Any]] = data["entries"]
        """A message has a `role` and a `text`. A call has its `number` in the traffic, `tool`, `arguments`,
        `outcome`, `enforced`, `reason`, `error`, `marks` and `result`."""


def timeline_data(made: "Transcript", redactor: Redactor) -> dict[str, Any]:
    """Redacted. What any part gives away as a secret is hidden in every part."""
    steps = made.scenario["steps"]
    for evaluation in made.evaluations:
        redactor = redactor.knowing_from(evaluation)
    results = ({"role": "tool", "content": it} for step in steps if isinstance(it := step.get("result"), str))
    redactor = redactor.knowing({}, [*(each for step in steps for each in _said(step)), *results])
    calls, entries = iter(made.calls), list[dict[str, Any]]()
    for step in steps:
        entries += (
            {"role": each["role"], "text": _cut(redactor.text(text_of(each)))} for each in _said(step)
        )
        if "expect" in step:
            entries.append(_call(next(calls), step.get("result"), redactor))
    return {
        "conversation": made.conversation and redactor.text(made.conversation),
        "caller": made.calls[0].call.request.caller.name,
        "entries": entries,
    }


def _said(step: dict[str, Any]) -> Iterator[ChatMessage]:
    yield from step.get("history", ())
    yield from ({"role": role, "content": step[role]} for role in ("user", "assistant") if role in step)


def _call(made: "Made", result: Any, redactor: Redactor) -> dict[str, Any]:
    whole = redactor.evaluation(made.whole)
    request, error = whole.request, made.logged.error
    if not isinstance(result, str | None):
        result = jsontext.dumps(redactor.data(result))
    return {
        "number": made.logged.number,
        "tool": request.target or request.method,
        "arguments": _cut(jsontext.dumps(request.arguments)) if request.arguments else "",
        "outcome": "withheld"
        if whole.is_withheld and not whole.decision.proceeds
        else whole.decision.outcome,
        "enforced": "withheld" if whole.is_withheld else whole.enforced.outcome,
        "reason": _cut(whole.enforced.message or ""),
        "error": redactor.text(error) if error and whole.decision.proceeds else None,
        "marks": list(whole.marks_added),
        "result": _cut(redactor.text(result)) if result and not error else None,
    }


def _cut(text: str) -> str:
    extra = len(text) - LONGEST_TEXT
    return text if extra <= 0 else f"{text[:LONGEST_TEXT]} [and {extra:,} more characters]"
