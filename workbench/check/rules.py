"""Action-policy rules: what they leave to `no_match`, and what gets around them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs

from gateway.config.policy import Rule
from gateway.config.predicates import Predicate
from gateway.config.yamltext import Location
from gateway.gaps import never_reached
from gateway.model import jsontext
from gateway.model.catalog import Entry
from gateway.model.jsonvalue import ABSENT, pointer_path, replaced
from gateway.model.reasons import Reason
from gateway.model.request import Request
from gateway.model.trace import Note
from gateway.pipeline import advice
from gateway.policy.rules import covers, holds, resolve, selecting_rules, selects
from gateway.tool_typos import did_you_mean, near_miss
from workbench.callers import with_roles
from workbench.cases import Case
from workbench.check.context import ANY_TOOL, CheckContext, at_its_stage, calling, calling_under
from workbench.check.findings import Finding, some

_OTHER_VALUE = "any other value"
_IF_MEANT = "That is right if no agent needs them. To allow one, add it to the `tools` of an allow rule."
_IF_STOPPED = (
    "If that is the refusal that you mean, write `expect: stopped`. "
    "Otherwise let an allow rule and a trigger pick the call."
)
_NO_MATCH: dict[str | None, tuple[str, Callable[[Request], Note]]] = {
    Reason.POLICY_NO_MATCH: ("no allow rule matches", advice.allow_rule),
    Reason.NO_MATCH: ("no trigger matches", advice.trigger),
}
"""By reason code: the cause, and how to mend it."""


def may_allow(context: CheckContext, request: Request, entry: Entry | None) -> bool:
    """Whether the request could get past the rules and `no_match`, given the right caller and arguments."""
    return any(may_pass(context, structs.replace(request, caller=each), entry) for each in context.callers)


def may_pass(context: CheckContext, request: Request, entry: Entry | None) -> bool:
    """Likewise for the request's own caller."""
    reason, policy = context.refusal(request, entry), context.snapshot.policy
    if reason in (None, Reason.TOOL_HELD) or not policy:
        return reason is None
    selecting = selecting_rules(policy, request, entry)
    if any(rule.effect == "deny" and not (rule.predicates or rule.selectors.marks) for rule in selecting):
        return False
    posture = context.config.governance.posture(request.namespace)
    is_permitted = posture.no_match == "allow" or any(rule.permits for rule in selecting)
    chain = context.snapshot.chain_for(request, [entry] if entry else [])
    return is_permitted and (posture.allows_unjudged or bool(chain))


def unreachable_evaluators(context: CheckContext) -> Iterator[Finding]:
    for evaluator in context.evaluators:
        trigger = evaluator.definition.trigger
        covered = [name for name in context.project.namespaces if trigger.covers(name)]
        if cause := never_reached(context.snapshot, evaluator.name, trigger, covered):
            yield context.in_config(
                context.place(evaluator, "trigger"),
                "error",
                "no-match",
                cause,
                advice.allow_rule(Request(trigger.method, {}, covered[0])).text,
            )


def _misspelt_in_rule(context: CheckContext, request: Request) -> str | None:
    """Then a new allow rule is the wrong cure: it would let through what the other was to ask about."""
    for rule in context.rules if request.method == "tools/call" else ():
        for name in rule.selectors.tools or () if rule.permits else ():
            if near_miss(name, [request.target or ""]) and not context.tool_names.fit(name):
                return f"Rule `{rule.id}` names `{name}`. {did_you_mean(request.target or '')}"
    return None


def refused_by_no_match(context: CheckContext) -> Iterator[Finding]:
    cases: dict[tuple[str | None, str, str], list[Case]] = {}
    for case in context.cases:
        request = structs.replace(
            case.request, caller=with_roles(case.request.caller, context.project.settings)
        )
        reason = None if case.stage else context.refusal(request)
        if reason in _NO_MATCH and case.expect not in ("unmatched", "closed", "stopped", "malformed"):
            cases.setdefault((reason, request.method, request.namespace), []).append(case)
    for (reason, _, _), found in cases.items():
        cause, fix = _NO_MATCH[reason]
        yield context.in_case(
            found[0],
            "error" if any(case.expect for case in found) else "warning",
            "no-match",
            f"`no_match` refuses {some(case.name for case in found)} unjudged: {cause}.",
            _IF_STOPPED
            if all(case.expect in ("block", "denied") for case in found)
            else _misspelt_in_rule(context, found[0].request) or fix(found[0].request).text,
        )

    tools: dict[tuple[str | None, str], list[Entry]] = {}
    served = [entry for entry in context.served if entry.kind == "tool" and entry.enabled]
    for tool in served:
        if not any(_has_a_way_in(context, tool, home) for home in context.homes(tool)):
            reason = context.refusal(calling(tool, tool.namespace), tool)
            tools.setdefault((reason, tool.namespace), []).append(tool)
    for (reason, namespace), refused in tools.items():
        if reason in _NO_MATCH:
            cause, fix = _NO_MATCH[reason]
            names = "any tool" if refused[0].name == ANY_TOOL else some(tool.name for tool in refused)
            # A gate that allows some tools and leaves the rest out is doing its job.
            is_meant = reason == Reason.POLICY_NO_MATCH and any(
                tool.namespace == namespace and _has_a_way_in(context, tool, namespace) for tool in served
            )
            yield context.in_config(
                ("action_policy",) if reason == Reason.POLICY_NO_MATCH else context.config.evaluators_at,
                "note" if is_meant else "warning",
                "no-match",
                f"`no_match` will refuse every call to {names} in `{namespace}`: {cause}.",
                _IF_MEANT if is_meant else fix(calling(refused[0], namespace)).text,
            )


def _has_a_way_in(context: CheckContext, tool: Entry, namespace: str) -> bool:
    if may_allow(context, calling(tool, namespace), tool):
        return True
    if tool.name != ANY_TOOL:
        return False
    # Rules and triggers that name tools or labels may be right about a server whose tools are not listed.
    posture = context.config.governance.posture(namespace)
    has_rule = any(rule.permits and covers(rule, "tools/call", namespace) for rule in context.rules)
    has_evaluator = context.snapshot.evaluator_for("tools/call", namespace) is not None
    return (has_rule or posture.no_match == "allow") and (has_evaluator or posture.allows_unjudged)


def empty_keys(context: CheckContext) -> Iterator[Finding]:
    """Wanaku reads these as unset, so they load. An empty selector of ours does not."""
    for position, rule in enumerate(context.rules):
        written = context.config.document.data["action_policy"]["rules"][position]
        places: dict[tuple[str, ...], Any] = {
            ("selectors", key): value for key, value in written["selectors"].items()
        }
        for place, value in (places | {("predicates",): written.get("predicates", [])}).items():
            at: Location = ("action_policy", "rules", position, *place)
            if value is None and rule.permits and context.config.document.is_blank(at):
                yield context.in_config(
                    at,
                    "warning",
                    "empty-key",
                    f"`{place[-1]}` of rule `{rule.id}` has no value, "
                    "so it does not narrow what the rule permits.",
                    "Give it one, or remove the key.",
                )


def ignores_labels(rule: Rule) -> bool:
    is_for_prompts = rule.selectors.operation == "prompts/get" or rule.selectors.target_type == "prompt"
    return is_for_prompts and rule.effect in ("allow", "deny") and not rule.is_for_results


def labels_on_prompts(context: CheckContext) -> Iterator[Finding]:
    for position, rule in enumerate(context.rules):
        if rule.selectors.labels and ignores_labels(rule):
            yield context.in_config(
                ("action_policy", "rules", position, "selectors", "labels"),
                "warning",
                "labels-on-prompts",
                f"Rule `{rule.id}` matches nothing, since a prompt has no labels.",
                "Select prompts by `namespace` or `target_name`.",
            )


def evaded_denials(context: CheckContext) -> Iterator[Finding]:
    """Each evasion is tried against the whole policy, since another rule may close it."""
    for position, rule in enumerate(context.rules):
        for index, predicate in enumerate(
            rule.predicates if rule.effect == "deny" and not rule.is_for_results else ()
        ):
            is_comparison = predicate.operator != "exists" and not predicate.keys_wanaku_lacks
            if not (is_comparison and predicate.pointer.startswith("/arguments/")):
                continue
            at = ("action_policy", "rules", position, "predicates", index)
            calls = targets(context, rule)
            # Leaving out a denied value matters only where the server then supplies it.
            omitting = [
                each for each in calls if predicate.is_negative or _default_is_denied(each[1], predicate)
            ]
            if _gets_by(context, rule, predicate, ABSENT, omitting):
                yield context.in_config(
                    at,
                    "warning",
                    "evaded-by-omission",
                    f"Rule `{rule.id}` does not deny a call that leaves out `{predicate.pointer}`: "
                    "a missing value fails every comparison.",
                    "Add a deny rule with the same selectors and the predicate "
                    f"`{{operator: exists, pointer: {predicate.pointer}, value: false}}`.",
                )
            operands = [] if predicate.is_negative else predicate.operands
            texts = [jsontext.dumps(operand) for operand in operands if isinstance(operand, int | float)]
            if text := next(
                (each for each in texts if _gets_by(context, rule, predicate, each, calls)), None
            ):
                yield context.in_config(
                    at,
                    "warning",
                    "evaded-by-type",
                    f'Rule `{rule.id}` denies {text} but not the text "{text}", which may mean the same.',
                    "Deny everything but the safe values, with `not_one_of`.",
                )


def targets(context: CheckContext, rule: Rule) -> list[tuple[Request, Entry]]:
    """Requests that the rule selects: for the catalog's tools, or else for one made up to fit."""
    selectors = rule.selectors
    is_prompt = selectors.operation == "prompts/get" or selectors.target_type == "prompt"
    glob = selectors.name_globs[0]
    name = ANY_TOOL if glob == "*" else re.sub(r"\\(.)|[*?]", lambda match: match[1] or "x", glob)
    made_up = Entry("tool", {"name": name}, labels=selectors.labels)
    for tools in (context.project.catalog.tools, [made_up]):
        found = []
        for tool in tools:
            request = calling_under(rule, tool, selectors.namespace)
            request = structs.replace(request, method="prompts/get") if is_prompt else request
            if selects(rule, at_its_stage(rule, request), tool):
                found.append((request, tool))
        if found:
            return found
    return []


def _default_is_denied(tool: Entry, predicate: Predicate) -> bool:
    path = predicate.pointer.removeprefix("/arguments").replace("/", "/properties/")
    default = resolve(f"/inputSchema{path}/default", tool.definition)
    return default is not ABSENT and holds(predicate, replaced({}, pointer_path(predicate.pointer), default))


def _gets_by(
    context: CheckContext, rule: Rule, evaded: Predicate, value: Any, calls: list[tuple[Request, Entry]]
) -> bool:
    """Whether a call that the rule is meant for is let through once that one value is changed."""
    for request, tool in calls:
        if context.project.settings.target == "wanaku":  # Its rules do not read a tool's schema.
            tool = replace(tool, definition={"name": tool.name})
        params = request.params
        for predicate in rule.predicates:
            params = replaced(params, pointer_path(predicate.all_pointers[0]), _satisfying(predicate))
        params = replaced(params, pointer_path(evaded.pointer), value)
        if context.refusal(structs.replace(request, params=params), tool) is None:
            return True
    return False


def _satisfying(predicate: Predicate) -> Any:
    if predicate.keys_wanaku_lacks:
        return {}  # No operator can read it, so a deny holds.
    if predicate.operator == "exists":
        return _OTHER_VALUE if predicate.value else ABSENT
    return _OTHER_VALUE if predicate.is_negative else predicate.operands[0]
