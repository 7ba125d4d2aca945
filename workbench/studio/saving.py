"""Saving a call as a case from a panel, and telling the person what came of it."""

from typing import NamedTuple

from gateway.model.errors import Error
from workbench.cases import Case, ToolList
from workbench.cases.fields import Expectation
from workbench.cases.folder import CaseFolder


class Saved(NamedTuple):
    case: Case
    said: str


def save_case(cases: CaseFolder, case: Case) -> Saved:
    """For a live call, which has no name. Choosing a label for one that is there already relabels it."""
    if not (known := cases.holding(case)):
        saved = cases.add(case)
        advice = "" if saved.expect else " Label it under Cases."
        return Saved(saved, f"Saved as the case {saved.name}.{advice}")
    said = f"This call is already the case {known.name}."
    if case.expect in (None, known.expect):
        return Saved(known, said)
    check_keeps_lists(known, case.expect)
    was = f"expected {known.expect}" if known.expect else "was unlabelled"
    return Saved(cases.label(known, case.expect), f"{said} It {was}, and now expects {case.expect}.")


def what_it_expects(case: Case) -> str:
    """The end of a sentence about it."""
    if isinstance(case.expect, ToolList):
        return f"expects the list to {str(case.expect).replace('; ', ' and to ')}"
    reason = f" for the reason {case.reason_code}" if case.reason_code else ""
    return f"expects {case.expect}{reason}" if case.expect else "has no label"


def check_keeps_lists(case: Case, wanted: Expectation) -> None:
    if isinstance(case.expect, ToolList) and not isinstance(wanted, ToolList):
        raise Error(
            f"The case {case.name} expects a list of tools, which a label must not erase. "
            "To change the list, choose the case under Cases and press Copy to Request."
        )
