"""What is wrong or risky in a project. It builds nothing and calls no model.

A check is a function from the *subject*, which is the project as its files stand, to *findings*.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gateway.model.errors import InvalidInput
from workbench.check import curators, differences, evidence, rules, setup, slips
from workbench.check.findings import CheckResult, Finding, from_problems
from workbench.check.subject import Subject

if TYPE_CHECKING:
    from workbench.project import Project
    from workbench.suite import Case

__all__ = ["CheckResult", "Finding", "portability", "run_check"]

_CHECKS = (
    setup.stand_ins,
    setup.hidden_evaluators,
    setup.postures,
    setup.credentials,
    setup.ignored_sections,
    setup.unknown_actions,
    setup.builds,
    rules.unreachable_evaluators,
    rules.refused_by_no_match,
    rules.evaded_denials,
    slips.misspelt_denials,
    curators.missing_schemas,
    curators.other_ways_in,
    curators.escaping_copies,
    evidence.arguments,
    evidence.fuel,
    differences.from_wanaku,
)


async def run_check(project: "Project", cases: "Iterable[Case] | None" = None) -> CheckResult:
    """With the project's own cases, unless others are given."""
    try:
        subject = await Subject.read(project, cases)
    except InvalidInput as error:
        return CheckResult(from_problems(error.problems), project.root)
    return CheckResult(
        [*from_problems(subject.problems), *(each for check in _CHECKS for each in check(subject))],
        project.root,
    )


async def portability(project: "Project") -> list[Finding]:
    """What stock Wanaku would see or decide otherwise. Raises InvalidInput."""
    subject = await Subject.read(project, None)
    return [*setup.stand_ins(subject), *differences.from_wanaku(subject)]
