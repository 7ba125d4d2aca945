"""What is wrong or risky in a project. It builds nothing and calls no model.

A check is a function from a compiled project and its cases to *findings*.
"""

from collections.abc import Iterable

from workbench.cases import Case
from workbench.check import composition, curators, differences, evidence, predicates, rule_typos, rules, setup
from workbench.check.context import CheckContext
from workbench.check.findings import CheckResult, Finding, from_problems
from workbench.compiled import CompiledProject

__all__ = ["CheckResult", "Finding", "before_export", "from_problems", "run_check"]

_CHECKS = (
    setup.stand_ins,
    setup.shadowed_evaluators,
    setup.postures,
    setup.credentials,
    setup.credentials_in_settings,
    setup.ignored_sections,
    setup.unused_rego,
    setup.unknown_actions,
    setup.builds,
    rules.unreachable_evaluators,
    rules.refused_by_no_match,
    rules.empty_keys,
    rules.labels_on_prompts,
    rules.evaded_denials,
    composition.unpaired_marks,
    composition.unknown_in_triggers,
    composition.tokens_without_roles,
    composition.partly_hidden,
    composition.unreachable_effects,
    composition.costly_order,
    composition.unknown_in_cases,
    rule_typos.misspelt_denials,
    predicates.unanchored_patterns,
    predicates.patterns_between_slashes,
    predicates.weak_predicates,
    predicates.missing_amounts,
    predicates.wrong_arguments,
    curators.missing_schemas,
    curators.other_ways_in,
    curators.escaping_copies,
    evidence.misspelt_tools,
    evidence.arguments,
    evidence.fuel,
)


async def run_check(project: CompiledProject, cases: Iterable[Case]) -> CheckResult:
    return _checked(await CheckContext(project, cases).replay())


async def before_export(
    project: CompiledProject, cases: Iterable[Case]
) -> tuple[list[Finding], list[Finding]]:
    """The errors, and what stock Wanaku would see or decide otherwise."""
    context = await CheckContext(project, cases).replay()
    errors = [each for each in _checked(context).findings if each.severity == "error"]
    return errors, list(differences.from_wanaku(context))


def _checked(context: CheckContext) -> CheckResult:
    found = [finding for check in _CHECKS for finding in check(context)]
    if context.project.settings.target == "wanaku":
        found += differences.from_wanaku(context)
    return CheckResult([*from_problems(context.problems), *found], context.project.root, context.project.gate)
