"""What a gate keeps to whatever the cases are. A diff compares it, since a weakening may touch no case."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from msgspec import convert

from gateway.config.policy import Rule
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
_OTHER_TOOL = "(any other)"
_POSTURE = ("mode", "no_match", "on_failure")
_OF_EVERY_GATE = frozenset((*_POSTURE, "evaluator_no_match", "pin_tools", f"tool {_OTHER_TOOL}"))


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
    if safeguards and not _OF_EVERY_GATE.issubset(safeguards):
        raise ValueError("a safeguard is missing")
    return safeguards


def weakenings(before: Safeguards, after: Safeguards) -> Iterator[Weakening]:
    for subject, new in after.items():
        old = before.get(subject) or _as_unknown_tool(subject, before)
        for scope in old | new if old else ():
            was, now = old.get(scope, old[""]), new.get(scope, new[""])
            if _ORDER.index(now) > _ORDER.index(was):
                yield Weakening(f"{subject} {scope}".rstrip(), was, now)


def _as_unknown_tool(subject: str, before: Safeguards) -> dict[str, Level]:
    """How the earlier gate met a tool that it had not heard of. Empty for any other subject."""
    if not subject.startswith("tool "):
        return {}
    there = _subject(_OTHER_TOOL, subject.rpartition(" in ")[2])
    return before.get(there) or before.get(_subject(_OTHER_TOOL, DEFAULT_NAMESPACE), {})


def _levels(project: CompiledProject) -> Iterator[tuple[str, Mapping[str, Level]]]:
    snapshot, governance = project.snapshot, project.snapshot.governance
    postures = {"": governance.default} | {
        f"in {name}": governance.posture(name) for name in governance.namespaces
    }
    for key in _POSTURE:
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
    named = [roles for rule in rules for roles in (rule.selectors.roles, rule.selectors.not_roles)]
    named += (each.definition.trigger.roles for each in snapshot.evaluators)
    callers = {"": Caller()} | {
        f"for the role {role}": Caller(roles=(role,)) for roles in named for role in roles or ()
    }
    # Who answers is compared by tool where it can be, so that renaming a rule hides nothing.
    other_asks = {rule.id: rule for rule in rules if rule.effect == "ask"}
    for tool in _tools(project, rules):
        levels, asks = dict[str, Level](), dict[str, Rule]()
        for scope, caller in callers.items():
            call = Request("tools/call", {"name": tool.name}, tool.namespace, caller=caller)
            selecting = selecting_rules(snapshot.policy, call, tool) if snapshot.policy else []
            levels[scope] = _level_of(call, tool, selecting, snapshot)
            asks |= {rule.id: rule for rule in selecting if rule.effect == "ask"}
        yield (subject := _subject(tool.name, tool.namespace)), levels
        if asks:
            yield f"who answers for {subject}", {"": _who_answers([*asks.values()])}
            other_asks = {id: rule for id, rule in other_asks.items() if id not in asks}
    for id, rule in other_asks.items():
        yield f"who answers rule {id}", {"": _who_answers([rule])}


def _tools(project: CompiledProject, rules: Sequence[Rule]) -> Iterator[Entry]:
    """The catalog's, and made-up ones for each other name or glob that is permitted, and for all the rest."""
    yield from (tools := project.catalog.tools)
    listed = {name for tool in tools for name in (tool.name, tool.own_name)}
    for rule in rules:
        for name in rule.selectors.tools or () if rule.permits else ():
            if name not in listed:
                yield Entry("tool", {"name": name}, rule.selectors.namespace or DEFAULT_NAMESPACE)
    namespaces = (*project.catalog.namespaces, *project.snapshot.governance.namespaces)
    for namespace in dict.fromkeys((DEFAULT_NAMESPACE, *namespaces)):
        yield Entry("tool", {"name": _OTHER_TOOL}, namespace)


def _subject(tool: str, namespace: str) -> str:
    return f"tool {tool}" if namespace == DEFAULT_NAMESPACE else f"tool {tool} in {namespace}"


def _level_of(call: Request, tool: Entry, selecting: Sequence[Rule], snapshot: Snapshot) -> Level:
    """What the call meets in enforce mode, whatever its arguments."""
    posture = snapshot.governance.posture(tool.namespace)
    if never_allow(selecting, posture) or not (posture.allows_unjudged or snapshot.chain_for(call, [tool])):
        return "refused"
    always_asks = any(rule.effect == "ask" and rule.is_unconditional for rule in selecting)
    return "needs approval" if always_asks else "callable"


def _who_answers(asks: Sequence[Rule]) -> Level:
    """`user` if some call may be theirs to answer. Of two rules that match, one for an approver prevails."""
    theirs = [rule for rule in asks if rule.ask and rule.ask.who == "user"]
    is_overruled = any(
        rule not in theirs
        and rule.is_unconditional
        and not (rule.selectors.roles or rule.selectors.not_roles)
        for rule in asks
    )
    return "user" if theirs and not is_overruled else "approver"
