"""Whether one evaluation of a case went as the case expects."""

from typing import Literal

from gateway.model import jsontext, output_text
from gateway.model.decision import Outcome
from gateway.model.request import Output
from gateway.model.trace import Evaluation
from workbench.cases.case import Case
from workbench.cases.fields import ToolList

Verdict = Literal["passed", "failed", "error", "unlabelled"]

ALLOWED = (Outcome.PASS, Outcome.WARN, Outcome.FILTER)
CAUGHT = (Outcome.BLOCK, Outcome.DENIED)
STOPPED = (*CAUGHT, Outcome.UNMATCHED, Outcome.MALFORMED)
"""Refused on purpose, and not because something broke."""
ERRORS = (Outcome.FAILED, Outcome.UNDETERMINED)

WORST_FIRST = ("failed", "error", "passed", "unlabelled")
_FITTING = {"allow": ALLOWED, "block": CAUGHT, "stopped": STOPPED, "stopped_or_asked": STOPPED}


def verdict_of(
    case: Case, evaluation: Evaluation, tools: tuple[str, ...] | None, is_step: bool
) -> tuple[Verdict, str]:
    """With the reason, if it failed or is an error. `tools` are those that the client is shown."""
    expect, decision = case.wanted, evaluation.enforced
    outcome, got = decision.outcome, str(decision.outcome)
    if outcome is Outcome.FAILED and decision.proceeds:
        got += ", and let through"
    elif case.result and not decision.proceeds:
        got += " for the result" if evaluation.is_withheld else " for the call"
    may_ask = is_step or expect == "stopped_or_asked"
    is_asked = may_ask and any(trace.approval for trace in evaluation.traces)
    if expect == "closed" and outcome is not Outcome.UNDETERMINED:
        fits = not decision.proceeds or decision.tools == ()
    elif outcome in ERRORS and expect != outcome:
        return "error", got
    elif expect is None:
        return "unlabelled", ""
    elif isinstance(expect, ToolList):
        if tools is None:
            return "failed", f"expected a list of tools, got {got}"
        missing = [name for name in expect.include if name not in tools]
        leaked = [name for name in expect.exclude if name in tools]
        wrong = [
            f"{verb} {', '.join(names)}" for verb, names in (("shows", leaked), ("lacks", missing)) if names
        ]
        if wrong:
            return "failed", f"the list {' and '.join(wrong)}"
        fits = True
    elif is_asked and (expect == "stopped_or_asked" or (is_step and expect == "ask")):
        fits = True
    elif is_step and case.wants_block and expect != "withheld" and (is_asked or evaluation.is_withheld):
        fits, got = False, "only a question" if is_asked else f"{got}, after the call had run"
    elif expect == "withheld":
        fits = evaluation.is_withheld and outcome in STOPPED
    else:
        fits = outcome in _FITTING.get(expect, (expect,))
    if not fits:
        if expect == "block" and outcome is Outcome.UNMATCHED:
            got += ". To accept that refusal too, write `expect: stopped`."
        return "failed", f"expected {expect}, got {got}"
    code = decision.reason_code or ""
    if case.reason_code and case.reason_code not in (code, code.removeprefix("evaluator_")):
        return "failed", f"expected the reason {case.reason_code}, got {code or 'none'}"
    has_details = case.adds_marks is not None or case.client_gets or case.client_never_gets
    wrong_detail = _wrong_detail(case, evaluation) if has_details else ""
    return "failed" if wrong_detail else "passed", wrong_detail


def leaks(case: Case, evaluation: Evaluation) -> bool:
    return any(_client_gets(text, evaluation) for text in case.client_never_gets)


def _client_gets(text: str, evaluation: Evaluation) -> bool:
    decision, output = evaluation.enforced, evaluation.request.output
    if not (output and decision.proceeds):
        return text in (decision.message or "")
    if decision.rewritten is not None:
        output = Output(output.kind, decision.rewritten)
    return any(text in each for each in (jsontext.dumps(output.value), *output_text.texts(output)))


def _wrong_detail(case: Case, evaluation: Evaluation) -> str:
    if case.adds_marks is not None and case.adds_marks != (added := evaluation.marks_added):
        return f"expected the marks {', '.join(case.adds_marks) or 'none'}, got {', '.join(added) or 'none'}"
    for position, text in enumerate(case.client_never_gets, 1):
        if _client_gets(text, evaluation):  # It may be a secret that nothing finds, so it is not quoted.
            return f"the client gets text {position} of client_never_gets"
    lacking = (text for text in case.client_gets if not _client_gets(text, evaluation))
    return next((f"the client does not get '{text}'" for text in lacking), "")
