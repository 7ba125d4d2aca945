"""Rules that restrict, and match nothing because of a typo. Triggers are held to the same names."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gateway.config.policy import Rule
from gateway.config.predicates import Predicate
from gateway.config.yamltext import Location
from gateway.model.jsonvalue import members
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.tool_typos import did_you_mean, may_name_a_tool, near_miss
from workbench.check.context import ANY_TOOL, CheckContext
from workbench.check.findings import Finding, some
from workbench.check.rules import ignores_labels

_PARAMS = ("", "name", "arguments", "uri", "_meta", "task", "inputResponses", "requestState")

Typo = tuple[Location, str, str]
"""Its place, why it matches nothing, and what to do."""


def misspelt_denials(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        if not rule.is_wary or rule.selectors.target_type == "agent":
            continue
        verb = "deny" if rule.effect == "deny" else "match"
        selectors = rule.selectors
        # An ask permits, so a project may have one for a role before it declares any caller.
        waits_for_callers = rule.permits and not context.project.settings.callers
        in_selectors = (
            *_namespace(context, rule),
            *_name(context, rule),
            *_tools(context, rule),
            *unknown_roles(context, () if waits_for_callers else selectors.roles or ()),
            *unknown_roles(context, selectors.not_roles or (), "not_roles"),
            *unknown_labels(context, {} if ignores_labels(rule) else selectors.labels),
        )
        for place, cause, advice in (
            *((("selectors", *place), cause, advice) for place, cause, advice in in_selectors),
            *_pointers(context, rule),
        ):
            yield context.in_config(
                ("action_policy", "rules", position, *place),
                "warning",
                "misspelt-rule",
                f"Rule `{rule.id}` may not {verb} what you meant: {cause}.",
                advice,
            )


def _namespace(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    if name := rule.selectors.namespace:
        known = {
            DEFAULT_NAMESPACE,
            *context.served.namespaces,
            *(ns.name for ns in context.config.namespaces),
        }
        for meant in near_miss(name, known):
            yield ("namespace",), f"nothing is served in `{name}`", did_you_mean(meant)


def _name(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    matcher = rule.selectors.target_name
    if not matcher:
        return
    place = ("target_name",)
    if _is_wild(matcher.value):
        if matcher.matcher == "exact":
            yield place, f"`exact` takes `{matcher.value}` letter for letter", did_you_mean("matcher: glob")
        elif rule.selectors.operation == "tools/call" or rule.selectors.target_type == "tool":
            yield from (
                (place, cause, advice) for _, cause, advice in unknown_tools(context, [matcher.value])
            )
    elif may_name_a_tool(rule.selectors):
        tools = context.project.catalog.tools
        names = {name for tool in tools for name in (tool.name, tool.prefix + tool.own_name)}
        for meant in near_miss(matcher.value, names):
            yield place, f"the catalog has no `{matcher.value}`", did_you_mean(meant)


def _tools(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    """Beside a name that is served, another may be that of a tool that is yet to come."""
    globs, known = rule.selectors.tools or (), context.tool_names.names
    unknown = list(unknown_tools(context, globs))
    for place, cause, advice in unknown:
        glob = globs[int(place[1])]
        if len(unknown) == len(globs) or _is_wild(glob) or near_miss(glob, known):
            yield place, cause, advice


def _is_wild(glob: str) -> bool:
    return not {"*", "?"}.isdisjoint(glob)


def unknown_tools(context: CheckContext, globs: Sequence[str]) -> Iterator[Typo]:
    tools = context.tool_names
    is_whole = bool(tools.names) and not context.served.find_tool(ANY_TOOL)
    for index, glob in enumerate(globs):
        if not tools.fit(glob) and (
            advice := tools.correction(glob) or ("Correct it, or renew tools.json." if is_whole else None)
        ):
            yield ("tools", index), f"no tool in the catalog fits `{glob}`", advice


def unknown_roles(context: CheckContext, roles: Sequence[str], key: str = "roles") -> Iterator[Typo]:
    settings = context.project.settings
    known = {role for caller in settings.callers.values() for role in caller.roles}
    for index, role in enumerate(roles):
        # A token may bring any role, and `not_roles` holds for those who lack one.
        if role not in known and (
            (meant := near_miss(role, known)) or (key == "roles" and not settings.oidc)
        ):
            advice = did_you_mean(meant[0]) if meant else "Give it to a caller in workbench.toml."
            yield (key, index), f"no caller has the role `{role}`", advice


def unknown_labels(context: CheckContext, wanted: Mapping[str, str]) -> Iterator[Typo]:
    project = context.project
    known = [each.labels for each in context.config.forwards] + [each.labels for each in project.catalog]
    known += (each.labels for each in project.settings.servers.values())
    if wanted and known and not any(wanted.items() <= labels.items() for labels in known):
        pairs = some(f"{key}: {value}" for key, value in wanted.items())
        yield ("labels",), f"no server has the labels {pairs}", "Correct them, or put them on a server."


def _pointers(context: CheckContext, rule: Rule) -> Iterator[Typo]:
    tests: list[tuple[Location, Predicate]] = [
        (("predicates", n), each) for n, each in enumerate(rule.predicates)
    ]
    tests += [(("limit", "sum"), rule.limit.amounts)] if rule.limit and rule.limit.sum else []
    tools = context.selected_tools(rule) if tests else ()
    arguments = {name for tool in tools for name in members(tool.definition, "inputSchema", "properties")}
    for at, predicate in tests:
        # A list may name `paths` beside `path` for tools that are yet to come.
        unread = arguments - {each.removeprefix("/arguments/") for each in predicate.pointers}
        for position, pointer in enumerate(predicate.all_pointers):
            place = (*at, *(predicate.pointer_place(position) if predicate.pointers else ()))
            _, first, second, *_ = f"{pointer}//".split("/")
            if first not in _PARAMS and not rule.is_for_results:
                rest = re.sub(r"^(/params)?(/(arguments?|args)(?=/))?", "", pointer)
                yield (
                    place,
                    f"a pointer starts inside `params`, which has no `{first}`",
                    did_you_mean(f"/arguments{rest}"),
                )
            elif first == "arguments" and second not in arguments:
                for meant in near_miss(second, unread):
                    yield place, f"its tools take no `{second}`", did_you_mean(meant)
