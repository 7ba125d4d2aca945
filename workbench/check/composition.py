"""Parts of a gate that each load, and that do not fit together."""

from collections.abc import Iterator
from itertools import combinations

from msgspec import structs

from gateway.config.evaluators import LlmEngine, SystemOneEngine, Trigger
from gateway.config.policy import Rule
from gateway.config.settings import SETTINGS_NAME
from gateway.gaps import NO_ROLES_CLAIM, actions_use_marks, never_set, roles_never_given
from gateway.model.catalog import Entry
from gateway.model.errors import suggest
from gateway.model.globs import fits_any
from gateway.model.request import Request
from gateway.policy.rules import selects
from gateway.tool_typos import near_miss
from workbench.check.context import ANY_TOOL, CheckContext, at_its_stage, calling
from workbench.check.findings import Finding, some
from workbench.check.rule_typos import unknown_labels, unknown_roles, unknown_tools
from workbench.check.rules import may_pass, targets

_UNREACHED = {"ask": "never asks anyone", "mark": "never puts its mark on", "limit": "never counts a call"}


def unpaired_marks(context: CheckContext) -> Iterator[Finding]:
    """An action that imports `marks` may set or read any, so then only a near miss is reported."""
    set_by_rules = {rule.mark for rule in context.rules if rule.mark}
    known = set_by_rules | context.marks_added
    read = {mark for rule in context.rules for mark in rule.selectors.marks or ()}
    may_be_any = not context.project.runnable or actions_use_marks(context.snapshot)
    for position, rule in enumerate(context.rules):
        at = ("action_policy", "rules", position)
        for index, mark in enumerate(rule.selectors.marks or ()):
            meant = near_miss(mark, known)
            if mark not in known and (meant or not may_be_any):
                yield context.in_config(
                    (*at, "selectors", "marks", index),
                    "warning" if may_be_any else "error",
                    "mark-never-set",
                    never_set(rule, mark),
                    f"Did you mean `{meant[0]}`?"
                    if meant
                    else f"Add a rule with `effect: mark, mark: {mark}`.",
                )
        if rule.mark and rule.mark not in read and not may_be_any:
            yield context.in_config(
                (*at, "mark"),
                "warning",
                "mark-never-read",
                f"Nothing reads the mark `{rule.mark}` of rule `{rule.id}`, so it stops no call.",
                f"Add a deny or an ask with the selector `marks: [{rule.mark}]`.",
            )


def unknown_in_triggers(context: CheckContext) -> Iterator[Finding]:
    for evaluator in context.evaluators:
        trigger = evaluator.definition.trigger
        for place, cause, advice in (
            *unknown_tools(context, trigger.tools or ()),
            *unknown_roles(context, trigger.roles or ()),
            *unknown_labels(context, trigger.labels or {}),
        ):
            yield context.in_config(
                (*context.place(evaluator, "trigger"), *place),
                "warning",
                "unknown-in-trigger",
                f"`{evaluator.name}` may not judge what you meant: {cause}.",
                advice.strip(),
            )


def tokens_without_roles(context: CheckContext) -> Iterator[Finding]:
    if cause := roles_never_given(context.snapshot, context.project.settings):
        yield Finding(
            "warning", "no-roles-claim", cause, NO_ROLES_CLAIM, str(context.project.root / SETTINGS_NAME)
        )


def unreachable_effects(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        if rule.effect not in _UNREACHED or not (calls := _selected_calls(context, rule)):
            continue
        if not any(_may_reach(context, rule, request, tool) for request, tool in calls):
            denying = [
                other.id
                for other in context.rules
                if any(_outranks(other, rule, request, tool) for request, tool in calls)
            ]
            yield context.in_config(
                ("action_policy", "rules", position),
                "warning",
                "unreachable-rule",
                f"Rule `{rule.id}` {_UNREACHED[rule.effect]}: every call that it selects is refused "
                f"by {some(denying) or '`no_match`'}.",
                "A deny outranks it wherever that stands. Narrow the deny, or remove this rule."
                if denying
                else "A call needs an allow or an ask, and then an evaluator or `evaluator_no_match: allow`.",
            )


def _selected_calls(context: CheckContext, rule: Rule) -> list[tuple[Request, Entry]]:
    """None where it may select a target that the files do not list, since that one may well reach it."""
    selectors = rule.selectors
    is_for_tools = selectors.tools or selectors.operation == "tools/call" or selectors.target_type == "tool"
    is_literal = not any({"*", "?"} & set(glob) for glob in selectors.name_globs)
    listed = context.selected_tools(rule)
    if listed and (is_literal or (is_for_tools and not context.served.find_tool(ANY_TOOL))):
        tools = listed
    elif is_for_tools and is_literal and len(selectors.name_globs) == 1:
        tools = [tool for _, tool in targets(context, rule)]
    else:
        return []
    calls = (
        (structs.replace(calling(tool, home), caller=caller), tool)
        for tool in tools
        for home in dict.fromkeys((selectors.namespace or tool.namespace, *context.homes(tool)))
        for caller in context.callers
    )
    return [(request, tool) for request, tool in calls if selects(rule, at_its_stage(rule, request), tool)]


def _may_reach(context: CheckContext, rule: Rule, request: Request, tool: Entry) -> bool:
    if context.config.governance.posture(request.namespace).mode == "disabled":
        return True  # That has a finding of its own.
    is_outranked = any(_outranks(other, rule, request, tool) for other in context.rules)
    return not is_outranked and may_pass(context, request, tool)


def _outranks(deny: Rule, rule: Rule, request: Request, tool: Entry) -> bool:
    """Whether it denies the call whenever the rule matches it."""
    marks, own = deny.selectors.marks, rule.selectors.marks
    return (
        deny.effect == "deny"
        and selects(deny, request, tool)
        and all(test in rule.predicates for test in deny.predicates)
        and (not marks or bool(own and set(own) <= set(marks)))
    )


def costly_order(context: CheckContext) -> Iterator[Finding]:
    models = [
        each for each in context.evaluators if isinstance(each.definition.engine, LlmEngine | SystemOneEngine)
    ]
    for first, later in combinations(context.evaluators, 2):
        trigger = first.definition.trigger
        is_costly = first in models and later not in models and first.definition.on_pass
        # A curator narrows a list and refuses nothing, so the model would be asked anyway.
        if (
            is_costly
            and trigger.method != "tools/list"
            and _overlap(context, trigger, later.definition.trigger)
        ):
            yield context.in_config(
                context.place(first),
                "warning",
                "model-first",
                f"The model of `{first.name}` is asked about requests that `{later.name}`, which needs none, "
                "may then refuse.",
                f"Move `{later.name}` above it, with `on_pass: next`.",
            )


def partly_hidden(context: CheckContext) -> Iterator[Finding]:
    """A narrow trigger above a wider one is an exception to it, and so is taken as meant."""
    for first, later in combinations(context.evaluators, 2):
        one, other = first.definition.trigger, later.definition.trigger
        is_nested = one.hides(other) or other.hides(one)
        if not (first.definition.on_pass or is_nested or one.method == "tools/list") and _overlap(
            context, one, other
        ):
            yield context.in_config(
                context.place(later, "trigger"),
                "warning",
                "overlapping-triggers",
                f"`{later.name}` does not judge the requests that `{first.name}` matches too: "
                "only the first match runs.",
                f"To run both, give `{first.name}` the key `on_pass: next`. Otherwise narrow one trigger.",
            )


def _overlap(context: CheckContext, one: Trigger, other: Trigger) -> bool:
    names = (*(tool.name for tool in context.project.catalog.tools), *(one.tools or ()), *(other.tools or ()))
    labels = one.labels or {}
    return (
        (one.method, one.stage) == (other.method, other.stage)
        and (other.namespace is None or one.covers(other.namespace))
        and not (one.roles and other.roles and set(one.roles).isdisjoint(other.roles))
        and all(labels.get(key, value) == value for key, value in (other.labels or {}).items())
        and (
            not (one.tools and other.tools)
            or any(fits_any(name, one.tools) and fits_any(name, other.tools) for name in names)
        )
    )


def unknown_in_cases(context: CheckContext) -> Iterator[Finding]:
    """A misspelt limit is not spent, so a case that expects a pass would prove nothing."""
    limits = [rule.id for rule in context.rules if rule.limit]
    for case in context.written:
        for id in sorted(case.situation.counts.keys() - set(limits)):
            yield context.in_case(
                case,
                "warning",
                "unknown-limit",
                f"`{case.name}` says what is spent of `{id}`, and no limit rule has that id.",
                suggest(id, limits).strip() or "Remove it, or add the rule.",
            )
