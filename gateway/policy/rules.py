"""Which rules of an action policy match a request."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from gateway.config.policy import ActionPolicy, NameMatcher, Predicate, Rule, UriMatcher
from gateway.model.catalog import Entry
from gateway.model.jsonvalue import ABSENT, pointer_path, same
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.uri import is_under, names
from gateway.policy.arguments import may_hold

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


def matching_rules(
    policy: ActionPolicy, request: Request, entry: Entry | None, aliases: Sequence[Entry] = ()
) -> list[Rule]:
    """In order of id. `entry` is the request's target, if the catalog has it.

    `aliases` are what else it may reach. A deny holds for those too; an allow only for what it spells out.
    """
    matched = [
        rule
        for rule in policy.rules
        if (
            _denies(rule, request, entry, aliases)
            if rule.effect == "deny"
            else spells_out(rule, request, entry)
        )
    ]
    return sorted(matched, key=lambda rule: rule.id)


def spells_out(rule: Rule, request: Request, entry: Entry | None) -> bool:
    """Whether it matches the request just as that was sent. Wanaku asks no more of a deny either."""
    return selects(rule, request, entry, as_sent=True) and all(
        holds(test, request.params) for test in rule.predicates
    )


def _denies(rule: Rule, request: Request, entry: Entry | None, aliases: Sequence[Entry]) -> bool:
    if not (
        selects(rule, request, entry) or (aliases and any(selects(rule, request, each) for each in aliases))
    ):
        return False
    return all(
        holds(test, request.params) or (entry and may_hold(test, request.arguments, entry.definition))
        for test in rule.predicates
    )


def covers(rule: Rule, method: str, namespace: str) -> bool:
    """Whether the rule could select a request of this kind, given the right target."""
    selectors = rule.selectors
    return (
        selectors.namespace in (None, namespace)
        and selectors.operation in (None, method)
        and selectors.target_type in (None, TARGET_TYPES.get(method))
    )


def selects(rule: Rule, request: Request, entry: Entry | None, *, as_sent: bool = False) -> bool:
    selectors, kind = rule.selectors, TARGET_TYPES.get(request.method)
    name, uri = request.target, None
    if kind == "resource":
        name, uri = entry.name if entry else None, request.target
    labels = entry.labels if entry and kind != "prompt" else {}
    return (
        covers(rule, request.method, request.namespace)
        and _matches(selectors.target_name, name)
        and (
            _matches(selectors.uri, uri)
            or (rule.effect == "deny" and not as_sent and _may_mean(selectors.uri, uri))
        )
        and selectors.labels.items() <= labels.items()
    )


def _matches(matcher: NameMatcher | UriMatcher | None, text: str | None) -> bool:
    if matcher is None or text is None:
        return matcher is None
    if matcher.matcher == "glob":
        return _glob(matcher.value).match(text) is not None
    return text.startswith(matcher.value) if matcher.matcher == "prefix" else text == matcher.value


def _may_mean(matcher: UriMatcher | None, uri: str | None) -> bool:
    if matcher is None or uri is None:
        return False
    return is_under(uri, matcher.value) if matcher.matcher == "prefix" else names(uri, matcher.value)


@lru_cache(maxsize=16384)
def _glob(pattern: str) -> re.Pattern[str]:
    """fnmatch never backtracks without bound. It has brackets where we have backslashes."""

    def literal(match: re.Match[str]) -> str:
        character = match[0][-1]
        return f"[{character}]" if character in "*?[" else character

    return re.compile(fnmatch.translate(re.sub(r"\\.|\[", literal, pattern, flags=re.DOTALL)))


def holds(predicate: Predicate, params: dict[str, Any]) -> bool:
    """A missing value fails every comparison, the negative ones too."""
    value = resolve(predicate.pointer, params)
    if predicate.operator == "exists":
        return (value is not ABSENT) is predicate.value
    if value is ABSENT:
        return False
    return any(same(value, operand) for operand in predicate.operands) != predicate.is_negative


def holds_if_declared(predicate: Predicate, params: dict[str, Any]) -> bool:
    """For a tool whose schema is unknown: the argument is missing, or has another type than the operands."""
    if predicate.operator == "exists" or not predicate.pointer.startswith("/arguments/"):
        return False
    value = resolve(predicate.pointer, params)
    if value is ABSENT or value is None:
        return predicate.is_negative
    return all(type(value) is not type(operand) for operand in predicate.operands)


def resolve(pointer: str, value: Any) -> Any:
    """What an RFC 6901 pointer names, or ABSENT."""
    for token in pointer_path(pointer):
        if isinstance(value, dict):
            value = value.get(token, ABSENT)
        elif isinstance(value, list) and _INDEX.fullmatch(token) and int(token) < len(value):
            value = value[int(token)]
        else:
            return ABSENT
    return value
