"""Predicates of our own that load, and yet let through more, or less, than their author meant."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gateway.config.policy import Rule
from gateway.config.predicates import Predicate
from gateway.config.yamltext import Location
from gateway.model.catalog import Entry
from gateway.model.jsonvalue import members, pointer_path
from workbench.check.context import CheckContext
from workbench.check.findings import Finding, some

_ANCHORED = re.compile(r"(\(\?[isU]+\))?(\^|\\A).*(\$|\\z)", re.DOTALL)
_ESCAPE_OR_CLASS = re.compile(r"\\[^Az]|\[\^?\]?(?:\\.|[^\]\\])*\]")
_BETWEEN_SLASHES = re.compile(r"/((?:[^/\\]|\\.)+)/([gimsu]{0,3})")
_HAS_SLASHES = re.compile(r"path|file|dir|folder|ur[il]|command|cmd|source|destination", re.IGNORECASE)
"""In the name of an argument where `/etc/` means what it says."""
_RECIPIENTS = frozenset(("to", "cc", "bcc", "recipient", "recipients"))
_WRITTEN = frozenset(("path", "paths", "source", "destination"))
_ARGUMENTS = {"mail_domain": _RECIPIENTS, "path_inside": _WRITTEN, "path_matches": _WRITTEN - {"destination"}}
"""By operator: the usual names of the arguments that it must all read. A glob may guard only reading."""


def _ours(context: CheckContext) -> Iterator[tuple[Location, Rule, Predicate]]:
    for position, rule in enumerate(context.rules):
        for index, predicate in enumerate(rule.predicates):
            if predicate.keys_wanaku_lacks:
                yield ("action_policy", "rules", position, "predicates", index), rule, predicate


def unanchored_patterns(context: CheckContext) -> Iterator[Finding]:
    for at, rule, predicate in _ours(context):
        permits = predicate.positive_operator == "matches" and predicate.is_negative == rule.is_wary
        for position, pattern in enumerate(predicate.operands if permits else ()):
            if not _is_anchored(pattern):
                yield context.in_config(
                    (*at, *predicate.operand_place(position)),
                    "warning",
                    "unanchored-pattern",
                    f"Rule `{rule.id}` accepts any text that holds a match for `{pattern}` somewhere.",
                    "Write it as `^(?:PATTERN)$`, without the flag `m`.",
                )


def _is_anchored(pattern: str) -> bool:
    """`^a|b$` is not: each of its choices is open at one end."""
    bare, depth = _ESCAPE_OR_CLASS.sub("x", pattern), 0
    for character in bare:
        depth += (character == "(") - (character == ")")
        if character == "|" and not depth:
            return False
    return _ANCHORED.fullmatch(bare) is not None


def patterns_between_slashes(context: CheckContext) -> Iterator[Finding]:
    found = [
        ((*at, *test.operand_place(index)), rule, pattern, any(map(_HAS_SLASHES.search, test.all_pointers)))
        for at, rule, test in _ours(context)
        if test.positive_operator == "matches"
        for index, pattern in enumerate(test.operands)
    ]
    found += (
        (("action_policy", "rules", position, "redact", "patterns", index), rule, pattern, False)
        for position, rule in enumerate(context.rules)
        for index, pattern in enumerate(rule.redact.patterns if rule.redact else ())
    )
    for at, rule, pattern, may_be_a_folder in found:
        if not (match := _BETWEEN_SLASHES.fullmatch(pattern)):
            continue
        inside, flags = match[1], re.sub("[gu]", "", match[2])
        if match[2] or not may_be_a_folder or inside.startswith("^") or inside.endswith("$"):
            yield context.in_config(
                at,
                "warning",
                "pattern-in-slashes",
                f"Rule `{rule.id}` looks for the slashes of `{pattern}` too, and for any letters after them.",
                f"Write `{f'(?{flags})' if flags else ''}{inside}`. "
                "If the slashes are meant, start with `[/]`.",
            )


def weak_predicates(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        for index, predicate in enumerate(rule.predicates):
            at = ("action_policy", "rules", position, "predicates", index)
            is_equality = predicate.positive_operator in ("equals", "one_of")
            if is_equality and rule.is_for_results and "/output/text" in predicate.all_pointers:
                yield context.in_config(
                    at,
                    "warning",
                    "whole-output",
                    f"Rule `{rule.id}` compares all the text of a result at once, "
                    "so any other word makes it differ.",
                    "Use `matches`, or point at one value under /output/json.",
                )
            # A list of labels may well need just one of them. A list of recipients or paths seldom does.
            if not is_equality and predicate.items == ("every" if rule.is_wary else "any"):
                yield context.in_config(
                    (*at, "items"),
                    "warning",
                    "one-item-excuses",
                    f"With `items: {predicate.items}`, one harmless item gets all the others "
                    f"past rule `{rule.id}`.",
                    "Remove `items`, so that each must be harmless.",
                )


def missing_amounts(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        read = _arguments(rule.limit.amounts) - {"*"} if rule.limit and rule.limit.sum else set()
        tools = context.selected_tools(rule) if read else ()
        if lacking := [tool.name for tool in tools if _takes_none(tool, read)]:
            yield context.in_config(
                ("action_policy", "rules", position, "limit", "sum"),
                "warning",
                "missing-argument",
                f"Rule `{rule.id}` adds up {some(read)}, which is no argument of {some(lacking)}.",
                "Correct `sum`, or narrow the selectors.",
            )


def _takes_none(tool: Entry, names: set[str]) -> bool:
    schema = members(tool.definition, "inputSchema")
    return "properties" in schema and names.isdisjoint(members(schema, "properties"))


def wrong_arguments(context: CheckContext) -> Iterator[Finding]:
    by_any_rule = _read_by(context, context.rules)
    for at, rule, predicate in _ours(context):
        read = _arguments(predicate)
        readings = by_any_rule if rule.is_wary else _read_by(context, [rule])
        lacking = []
        instead: list[str] = []
        unread: dict[str, str] = {}
        for tool in context.selected_tools(rule) if read and "*" not in read else ():
            taken = members(tool.definition, "inputSchema", "properties").keys()
            if _takes_none(tool, read) and not predicate.optional:
                lacking.append(tool.name)
                instead += taken
            elif read & (usual := _ARGUMENTS.get(predicate.positive_operator, frozenset())):
                at_tool = rule.effect, tool.namespace, tool.name
                covered = readings[*at_tool, predicate.operator] | readings[*at_tool, "exists"]
                unread |= dict.fromkeys(sorted((usual & taken) - covered), tool.name)
        if lacking:
            existing = f" ({some(instead, 6)})" if instead else ""
            yield context.in_config(
                at,
                "warning",
                "missing-argument",
                f"The predicate of rule `{rule.id}` {'always' if rule.is_wary else 'never'} holds for "
                f"{some(lacking)}, for lack of {some(sorted(read))}.",
                f"Put an argument that exists{existing} in `pointer` or `pointers`, narrow the selectors, "
                "or set `optional: true`.",
            )
        for name, tool_name in unread.items():
            yield context.in_config(
                at,
                "warning",
                "unread-argument",
                f"Rule `{rule.id}` does not read `{name}`, which `{tool_name}` takes too.",
                f"List `/arguments/{name}` in `pointers`.",
            )


def _read_by(context: CheckContext, rules: Iterable[Rule]) -> defaultdict[tuple[str, ...], set[str]]:
    """The arguments that they test, by the rule's effect, the tool's namespace and name, and the operator."""
    read = defaultdict[tuple[str, ...], set[str]](set)
    for rule in rules:
        for test in rule.predicates:
            names = _arguments(test)
            for tool in context.selected_tools(rule):
                read[rule.effect, tool.namespace, tool.name, test.operator] |= names
    return read


def _arguments(predicate: Predicate) -> set[str]:
    paths = map(pointer_path, predicate.all_pointers)
    return {path[1] for path in paths if len(path) > 1 and path[0] == "arguments"}
