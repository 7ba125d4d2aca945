"""Which rules of an action policy match a request."""

import re
from collections.abc import Callable, Sequence, Set
from functools import reduce
from typing import Any

from gateway.config.policy import ActionPolicy, Rule, Selectors, UriMatcher
from gateway.config.posture import Posture
from gateway.config.predicates import Predicate
from gateway.model.catalog import Entry
from gateway.model.globs import fits_any
from gateway.model.jsonvalue import ABSENT, pointer_path, same
from gateway.model.naming import means
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.uri import is_under, names
from gateway.policy.arguments import may_hold
from gateway.policy.items import Cause, cause_in_items, holds_for_items

_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")
_BY_SCHEMA = (
    "It is left out, or has another type or form, so the server may supply or convert it. "
    "Have the agent send it as the tool's schema declares it."
)


def matching_rules(
    policy: ActionPolicy,
    request: Request,
    entry: Entry | None,
    aliases: Sequence[Entry] = (),
    user_words: Callable[[], str] | None = None,
    marks: Callable[[], Set[str]] = frozenset,
) -> list[Rule]:
    """In order of id. `entry` is the request's target, if the catalog has it.

    `aliases` are what else it may reach. A deny holds for those too; an allow only for what it spells out.
    `user_words` gives what the user typed. It and `marks` are called only if an answer depends on them.
    """
    selecting = selecting_rules(policy, request, entry, aliases)
    return [rule for rule in selecting if holds_for(rule, request, entry, user_words, marks)]


def holds_for(
    rule: Rule,
    request: Request,
    entry: Entry | None,
    user_words: Callable[[], str] | None,
    marks: Callable[[], Set[str]],
) -> bool:
    """Whether a rule that selects the request matches it."""
    return (not rule.selectors.marks or not marks().isdisjoint(rule.selectors.marks)) and all(
        _holds_in(rule, test, request, entry, user_words) for test in rule.predicates
    )


def selecting_rules(
    policy: ActionPolicy, request: Request, entry: Entry | None, aliases: Sequence[Entry] = ()
) -> list[Rule]:
    """Those whose selectors hold, in order of id. Their predicates are not looked at."""
    spellings = [_name(request, each) or "" for each in (entry, *aliases)]
    if entry and entry.prefix:
        spellings += (entry.own_name, entry.prefix + entry.own_name)
    named = policy.naming(spellings)
    return [
        rule
        for rule in sorted(named, key=lambda rule: rule.id)
        if selects(rule, request, entry)
        or (aliases and rule.is_wary and any(selects(rule, request, each) for each in aliases))
    ]


def hides_tool(policy: ActionPolicy, posture: Posture, listing: Request, tool: Entry) -> bool:
    """Whether a `tools/list` leaves the tool out, since its caller is refused whatever the arguments.

    A policy that Wanaku could load hides nothing, as it hides nothing there.
    """
    if policy.loads_in_wanaku or posture.mode != "enforce":
        return False
    call = Request("tools/call", {"name": tool.name}, listing.namespace, caller=listing.caller)
    return never_allow(selecting_rules(policy, call, tool), posture)


def never_allow(rules: Sequence[Rule], posture: Posture) -> bool:
    """Whether these, which are all that select a request, refuse it whatever its arguments."""
    return any(rule.effect == "deny" and rule.is_unconditional for rule in rules) or (
        posture.no_match == "deny" and not any(rule.permits for rule in rules)
    )


def spells_out(rule: Rule, request: Request, entry: Entry | None) -> bool:
    """Whether it matches the request just as that was sent. Wanaku asks no more of a deny either."""
    return selects(rule, request, entry, as_sent=True) and all(
        _holds_in(rule, test, request, entry) if test.keys_wanaku_lacks else holds(test, request.params)
        for test in rule.predicates
    )


def _holds_in(
    rule: Rule,
    test: Predicate,
    request: Request,
    entry: Entry | None,
    user_words: Callable[[], str] | None = None,
) -> bool:
    tool = entry.definition if entry else None
    if test.keys_wanaku_lacks:
        return holds_for_items(test, request.params, tool, user_words, is_wary=rule.is_wary)
    if holds(test, request.params):
        return True
    return rule.is_wary and (
        ("*" in test.pointer and _holds_for_an_element(test, pointer_path(test.pointer), request.params))
        or (tool is not None and may_hold(test, request.arguments, tool))
    )


def first_failing(
    rule: Rule, request: Request, entry: Entry | None, user_words: Callable[[], str] | None
) -> Predicate | None:
    """It reads no more than `holds_for` has."""
    return next(
        (test for test in rule.predicates if not _holds_in(rule, test, request, entry, user_words)), None
    )


def cause_of(rule: Rule, test: Predicate, request: Request, entry: Entry | None) -> Cause:
    """For a predicate that has held in a wary rule, or failed in an allow rule."""
    if test.keys_wanaku_lacks:
        return cause_in_items(test, request.params, entry.definition if entry else None, is_wary=rule.is_wary)
    is_by_schema = rule.is_wary and not _holds_in(rule, test, request, None)
    return Cause([test.pointer], _BY_SCHEMA if is_by_schema else None)


def _holds_for_an_element(test: Predicate, path: tuple[str, ...], value: Any) -> bool:
    """To Wanaku a `*` is just a key. In a list it can only mean each element."""
    for done, token in enumerate(path, 1):
        if token == "*" and isinstance(value, list):
            return any(_holds_for_an_element(test, path[done:], each) for each in value)
        value = _member(value, token)
    return _compares(test, value)


def covers(rule: Rule, method: str, namespace: str) -> bool:
    """Whether the rule could select a request of this kind, given the right target."""
    selectors = rule.selectors
    return (
        selectors.namespace in (None, namespace)
        and selectors.operation in (None, method)
        and selectors.target_type in (None, TARGET_TYPES.get(method))
        and (selectors.tools is None or method == "tools/call")
    )


def selects(rule: Rule, request: Request, entry: Entry | None, *, as_sent: bool = False) -> bool:
    selectors, kind = rule.selectors, TARGET_TYPES.get(request.method)
    name, uri = _name(request, entry), request.target if kind == "resource" else None
    # Wanaku's contract gives a prompt no labels, so an allow on a label must not start to open prompts.
    labels = (
        entry.labels
        if entry and (kind != "prompt" or rule.effect not in ("allow", "deny") or rule.is_for_results)
        else {}
    )
    return (
        rule.is_for_results == (request.output is not None)
        and covers(rule, request.method, request.namespace)
        and (selectors.target_name is None or _names(rule, selectors.name_globs, name, entry))
        and (selectors.tools is None or _names(rule, selectors.tools, name or "", entry))
        and _has_roles(selectors, request.caller.roles)
        and (_matches(selectors.uri, uri) or (rule.is_wary and not as_sent and _may_mean(selectors.uri, uri)))
        and selectors.labels.items() <= labels.items()
    )


def _name(request: Request, entry: Entry | None) -> str | None:
    if request.method == "resources/read":
        return entry.name if entry else None
    return request.target


def _names(rule: Rule, globs: list[str], name: str | None, entry: Entry | None) -> bool:
    """An allow on a bare name does not open a second server's tool, and any other rule holds for that too."""
    if name is None:
        return False
    if rule.is_wary and entry and entry.renamed_from and fits_any(entry.name, globs):
        return True
    return means(globs, name, entry, as_served=not rule.is_wary)


def _has_roles(selectors: Selectors, roles: Sequence[str]) -> bool:
    return (selectors.roles is None or any(role in roles for role in selectors.roles)) and (
        selectors.not_roles is None or not any(role in roles for role in selectors.not_roles)
    )


def _matches(matcher: UriMatcher | None, text: str | None) -> bool:
    if matcher is None or text is None:
        return matcher is None
    return text.startswith(matcher.value) if matcher.matcher == "prefix" else text == matcher.value


def _may_mean(matcher: UriMatcher | None, uri: str | None) -> bool:
    if matcher is None or uri is None:
        return False
    return is_under(uri, matcher.value) if matcher.matcher == "prefix" else names(uri, matcher.value)


def holds(predicate: Predicate, params: dict[str, Any]) -> bool:
    """In a deny rule, with no schema. A missing value fails Wanaku's comparisons, the negative ones too."""
    if predicate.keys_wanaku_lacks:
        return holds_for_items(predicate, params, None, None, is_wary=True)
    return _compares(predicate, resolve(predicate.pointer, params))


def _compares(predicate: Predicate, value: Any) -> bool:
    if predicate.operator == "exists":
        return (value is not ABSENT) is predicate.value
    if value is ABSENT:
        return False
    return any(same(value, operand) for operand in predicate.operands) != predicate.is_negative


def holds_if_declared(predicate: Predicate, params: dict[str, Any]) -> bool:
    """For a tool whose schema is unknown: the argument is missing, or has another type than the operands."""
    if predicate.keys_wanaku_lacks:  # A schema may give a default, or say that no list belongs there.
        values = [resolve(pointer, params) for pointer in predicate.all_pointers]
        return any(value is ABSENT or isinstance(value, list | None) for value in values)
    if predicate.operator == "exists" or not predicate.pointer.startswith("/arguments/"):
        return False
    value = resolve(predicate.pointer, params)
    if value is ABSENT or value is None:
        return predicate.is_negative
    return all(type(value) is not type(operand) for operand in predicate.operands)


def resolve(pointer: str, value: Any) -> Any:
    """What an RFC 6901 pointer names, or ABSENT."""
    return reduce(_member, pointer_path(pointer), value)


def _member(value: Any, token: str) -> Any:
    if isinstance(value, dict):
        return value.get(token, ABSENT)
    if isinstance(value, list) and _INDEX.fullmatch(token) and int(token) < len(value):
        return value[int(token)]
    return ABSENT
