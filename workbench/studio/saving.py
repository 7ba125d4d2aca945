"""What the panels that save and label cases say of one, and what they must not do to it."""

from gateway.model.errors import Error
from workbench.cases import Case, ToolList
from workbench.cases.fields import Expectation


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
