"""Saving a call as a case from a panel, and telling the person what came of it."""

from typing import NamedTuple

from gateway.model.errors import Error
from workbench.cases import Case, ToolList
from workbench.cases.folder import CaseFolder


class Saved(NamedTuple):
    case: Case
    said: str


def save_case(cases: CaseFolder, case: Case) -> Saved:
    """Choosing a label for a call that is there already means to relabel it."""
    if not (known := cases.holding(case)):
        saved = cases.add(case)
        advice = "" if saved.expect else " Label it under Cases."
        return Saved(saved, f"Saved as the case {saved.name}.{advice}")
    said = f"This call is already the case {known.name}."
    if case.expect in (None, known.expect):
        return Saved(known, said)
    if isinstance(known.expect, ToolList):
        raise Error(f"{said} It expects a list of tools, which a label must not erase. Edit its file.")
    was = f"expected {known.expect}" if known.expect else "was unlabelled"
    return Saved(cases.label(known.name, case.expect), f"{said} It {was}, and now expects {case.expect}.")
