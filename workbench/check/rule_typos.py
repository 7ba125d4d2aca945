"""Deny rules that match nothing because of a typo.

A rule may rightly name what no server offers yet, so only a near miss of a known name is reported.
"""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from gateway.config.policy import Rule
from gateway.config.yamltext import Location
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.policy.rules import resolve, selects
from workbench.check.context import CheckContext, calling
from workbench.check.findings import Finding

_PARAMS = ("", "name", "arguments", "uri", "_meta", "task", "inputResponses", "requestState")

Typo = tuple[Location, str, str]
"""Its place in the rule, why it matches nothing, and what was meant."""


def misspelt_denials(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        if rule.effect != "deny" or rule.selectors.target_type == "agent":
            continue
        for place, cause, meant in (
            *_namespace(context, rule),
            *_name(context, rule),
            *_pointers(context, rule),
        ):
            yield context.in_config(
                ("action_policy", "rules", position, *place),
                "warning",
                "misspelt-rule",
                f"Rule `{rule.id}` may not deny what you meant: {cause}.",
                f"Did you mean `{meant}`?",
            )


def _near_miss(word: str, known: Collection[str]) -> list[str]:
    return [] if word in known else get_close_matches(word.lower(), known, n=1, cutoff=0.8)


def _namespace(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    if name := rule.selectors.namespace:
        known = {
            DEFAULT_NAMESPACE,
            *context.served.namespaces,
            *(ns.name for ns in context.config.namespaces),
        }
        for meant in _near_miss(name, known):
            yield ("selectors", "namespace"), f"nothing is served in `{name}`", meant


def _name(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    matcher = rule.selectors.target_name
    if not matcher:
        return
    place = ("selectors", "target_name")
    if {"*", "?"} & set(matcher.value):
        if matcher.matcher == "exact":
            yield place, f"`exact` takes `{matcher.value}` letter for letter", "matcher: glob"
    elif rule.selectors.operation in (None, "tools/call") and rule.selectors.target_type in (None, "tool"):
        for meant in _near_miss(matcher.value, {tool.name for tool in context.project.catalog.tools}):
            yield place, f"the catalog has no `{matcher.value}`", meant


def _pointers(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    declared = [
        resolve("/inputSchema/properties", tool.definition)
        for tool in (context.project.catalog.tools if rule.predicates else ())
        if selects(rule, calling(tool, tool.namespace), tool)
    ]
    arguments = {name for properties in declared if isinstance(properties, dict) for name in properties}
    for index, predicate in enumerate(rule.predicates):
        place, pointer = ("predicates", index), predicate.pointer
        _, first, second, *_ = f"{pointer}//".split("/")
        if first not in _PARAMS:
            rest = re.sub(r"^(/params)?(/(arguments?|args)(?=/))?", "", pointer)
            yield place, f"a pointer starts inside `params`, which has no `{first}`", f"/arguments{rest}"
        elif first == "arguments":
            for meant in _near_miss(second, arguments):
                yield place, f"its tools take no `{second}`", meant
