"""What a gate keeps to whatever the cases are. A diff compares it, since a weakening may touch no case."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from msgspec import convert

from gateway.config.rule_terms import AskTerms
from gateway.model.caller import Caller
from gateway.model.catalog import Entry
from gateway.model.request import DEFAULT_NAMESPACE, Request
from gateway.policy.rules import never_allow, selecting_rules
from gateway.snapshot import Snapshot
from workbench.compiled import CompiledProject
from workbench.replies.stand_in import asking_stand_in

Level = Literal[
    "enforce", "audit", "disabled", "deny", "allow", "on", "off", "approver", "user",
    "its own engine", "the stand-in", "refused", "needs approval", "callable",
]  # fmt: skip
"""Of two that a subject can have, the stronger comes first."""

Safeguards = dict[str, dict[str, Level]]
"""By subject: its level under "", and under each namespace or role for which that differs."""

_ORDER: tuple[Level, ...] = get_args(Level)


class Weakening(NamedTuple):
    subject: str
    before: Level
    after: Level

    def __str__(self) -> str:
        return f"{self.subject}: {self.before} -> {self.after}"


def safeguards_of(project: CompiledProject) -> Safeguards:
    return {
        subject: {scope: level for scope, level in levels.items() if not scope or level != levels[""]}
        for subject, levels in _levels(project)
    }


def read_safeguards(saved: Any) -> Safeguards:
    """Raises ValidationError and ValueError."""
    safeguards: Safeguards = convert(saved, Safeguards)
    if not all("" in levels for levels in safeguards.values()):
        raise ValueError("a safeguard has no level of its own")
    return safeguards


def weakenings(before: Safeguards, after: Safeguards) -> Iterator[Weakening]:
    for subject, old in before.items():
        new = after.get(subject, {})
        for scope in old | new if new else ():
            was, now = old.get(scope, old[""]), new.get(scope, new[""])
            if _ORDER.index(now) > _ORDER.index(was):
                yield Weakening(f"{subject} {scope}".rstrip(), was, now)


def _levels(project: CompiledProject) -> Iterator[tuple[str, Mapping[str, Level]]]:
    snapshot, governance = project.snapshot, project.snapshot.governance
    postures = {"": governance.default} | {
        f"in {name}": governance.posture(name) for name in governance.namespaces
    }
    for key in ("mode", "no_match", "on_failure"):
        yield key, {scope: getattr(posture, key) for scope, posture in postures.items()}
    yield (
        "evaluator_no_match",
        {scope: "allow" if posture.allows_unjudged else "deny" for scope, posture in postures.items()},
    )
    yield "pin_tools", {"": "on" if snapshot.pins else "off"}

    stand_ins = asking_stand_in(snapshot)
    for name in (each.name for each in snapshot.evaluators):
        yield f"evaluator {name}", {"": "the stand-in" if name in stand_ins else "its own engine"}
    rules = snapshot.policy.rules if snapshot.policy else []
    for rule in rules:
        if rule.effect == "ask":
            yield f"who answers rule {rule.id}", {"": (rule.ask or AskTerms()).who}

    named = [roles for rule in rules for roles in (rule.selectors.roles, rule.selectors.not_roles)]
    named += (each.definition.trigger.roles for each in snapshot.evaluators)
    callers = {"": Caller()} | {
        f"for the role {role}": Caller(roles=(role,)) for roles in named for role in roles or ()
    }
    for tool in project.catalog.tools:
        place = "" if tool.namespace == DEFAULT_NAMESPACE else f" in {tool.namespace}"
        yield (
            f"tool {tool.name}{place}",
            {scope: _level_of(tool, caller, snapshot) for scope, caller in callers.items()},
        )


def _level_of(tool: Entry, caller: Caller, snapshot: Snapshot) -> Level:
    """What every call of it meets in enforce mode, whatever its arguments."""
    call = Request("tools/call", {"name": tool.name}, tool.namespace, caller=caller)
    posture = snapshot.governance.posture(tool.namespace)
    rules = selecting_rules(snapshot.policy, call, tool) if snapshot.policy else []
    if never_allow(rules, posture):
        return "refused"
    if not (posture.allows_unjudged or snapshot.chain_for(call, [tool])):
        return "refused"
    return (
        "needs approval"
        if any(rule.effect == "ask" and rule.is_unconditional for rule in rules)
        else "callable"
    )
