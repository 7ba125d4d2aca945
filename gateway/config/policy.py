"""The `action_policy` section: rules, which need no engine."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from gateway.config.predicates import Predicate, predicate_problems
from gateway.config.redaction import Redaction
from gateway.config.rule_terms import AskTerms, Limit
from gateway.config.section import Mistake, Section, not_null, parse, repeats
from gateway.config.yamltext import Document, Location
from gateway.model.errors import suggest
from gateway.model.globs import LONE_BACKSLASH, GlobIndex, escaped, is_glob, tool_glob_problem
from gateway.model.jsonvalue import pointer_path
from gateway.model.request import TARGET_TYPES

_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./:-]*")
_OUR_SELECTORS = ("tools", "roles", "not_roles", "marks")


class NameMatcher(Section):
    matcher: Literal["exact", "glob"]
    value: str
    """In a glob, `*` is any run, `?` is one character and a backslash escapes."""


class UriMatcher(Section):
    matcher: Literal["exact", "prefix"]
    value: str


class Selectors(Section):
    nullable_keys: ClassVar = (*_OUR_SELECTORS, "stage")

    namespace: str | None = None
    operation: str | None = None
    """The MCP method."""
    target_type: Literal["tool", "resource", "prompt", "agent"] | None = None
    target_name: NameMatcher | None = None
    uri: UriMatcher | None = None
    labels: dict[str, str] = Field(default={})
    tools: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Calls to a tool that any of these names or globs fits. Wanaku has no such key."""
    roles: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Callers who have any of these roles. Wanaku has no such key."""
    not_roles: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Callers who have none of these roles. Wanaku has no such key."""
    marks: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """Conversations that have any of these marks. Wanaku has no such key."""
    stage: Literal["result"] | None = Field(None, exclude_if=lambda value: value is None)
    """What the server sends back, and not the call. Wanaku has no such key."""

    _have_values = field_validator(*nullable_keys, mode="before")(not_null)

    @property
    def name_globs(self) -> list[str]:
        """One of them fits the name of every target that is selected."""
        if name := self.target_name:
            return [name.value if name.matcher == "glob" else escaped(name.value)]
        return self.tools or ["*"]


class Rule(Section):
    id: str
    description: str | None = None
    effect: Literal["allow", "deny", "ask", "mark", "limit", "redact"]
    """Wanaku has only the first two."""
    selectors: Selectors
    predicates: list[Predicate] = Field(default=[])
    reason_code: str | None = None
    """Sent to the caller on a deny, as is `message`."""
    message: str | None = None
    metadata: dict[str, Any] = Field(default={})
    ask: AskTerms | None = Field(None, exclude_if=lambda value: value is None)
    mark: str | None = Field(None, exclude_if=lambda value: value is None)
    """What a `mark` rule puts on the conversation."""
    limit: Limit | None = Field(None, exclude_if=lambda value: value is None)
    redact: Redaction | None = Field(None, exclude_if=lambda value: value is None)

    @property
    def reads_effects(self) -> bool:
        return self.effect in ("ask", "limit") or bool(self.selectors.marks)

    @property
    def is_for_results(self) -> bool:
        return self.effect == "redact" or self.selectors.stage == "result"

    @property
    def is_wary(self) -> bool:
        """Whether it holds for all that a server may make of a request. An allow needs it spelt out."""
        return self.effect != "allow"

    @property
    def is_unconditional(self) -> bool:
        """Whether it matches every request that it selects."""
        return not (self.predicates or self.selectors.marks)

    @property
    def permits(self) -> bool:
        """Whether a request that it matches gets past `no_match`."""
        return self.effect in ("allow", "ask")

    @property
    def keys_wanaku_lacks(self) -> list[str]:
        """Its selectors, operators and options that only we have."""
        selectors = (key for key in (*_OUR_SELECTORS, "stage") if getattr(self.selectors, key) is not None)
        in_predicates = (key for predicate in self.predicates for key in predicate.keys_wanaku_lacks)
        effect = [] if self.effect in ("allow", "deny") else [f"effect: {self.effect}"]
        return list(dict.fromkeys([*effect, *selectors, *in_predicates]))


class ActionPolicy(Section):
    rules: list[Rule] = Field(default=[])
    """Order does not matter: a refusal outranks a question, and a question outranks an allow."""

    @cached_property
    def loads_in_wanaku(self) -> bool:
        return not any(rule.keys_wanaku_lacks for rule in self.rules)

    @cached_property
    def has_effects(self) -> bool:
        """Whether any rule reads or changes marks, counts or approvals."""
        return any(rule.reads_effects or rule.mark for rule in self.rules)

    @cached_property
    def judges_results(self) -> bool:
        return any(rule.is_for_results for rule in self.rules)

    @cached_property
    def index(self) -> GlobIndex:
        return GlobIndex(rule.selectors.name_globs for rule in self.rules)

    def naming(self, names: Iterable[str]) -> list[Rule]:
        """The rules that may select a target with one of these names. The rest need not be looked at."""
        return [self.rules[position] for position in frozenset().union(*map(self.index.positions, names))]


def parse_policy(data: Any, document: Document | None = None, at: Location = ()) -> ActionPolicy:
    """The shape of a policy. Raises InvalidInput."""
    return parse(ActionPolicy, data, document, at)


def policy_problems(policy: ActionPolicy) -> Iterator[Mistake]:
    return ((("rules", *place), message) for place, message in rule_problems(policy.rules))


def rule_problems(rules: list[Rule]) -> Iterator[Mistake]:
    for position, name in repeats(rule.id for rule in rules):
        yield (position, "id"), f"duplicate rule id: '{name}'"
    for position, rule in enumerate(rules):
        for place, message in (
            *_identifiers(rule),
            *_selectors(rule.selectors),
            *_predicates(rule),
            *_effect(rule),
        ):
            yield (position, *place), message


def _identifiers(rule: Rule) -> Iterator[Mistake]:
    identifiers: dict[tuple[str, ...], str | None] = {
        ("id",): rule.id,
        ("reason_code",): rule.reason_code,
        ("mark",): rule.mark,
        ("selectors", "namespace"): rule.selectors.namespace,
        **{("metadata", key): key for key in rule.metadata},
    }
    for place, text in identifiers.items():
        if text is not None and not _IDENTIFIER.fullmatch(text):
            yield place, "use ASCII letters, digits and _ - . / : and start with a letter or digit."


def _selectors(selectors: Selectors) -> Iterator[Mistake]:
    if not any(value not in (None, {}) for value in selectors.dump().values()):
        yield ("selectors",), "set at least one selector, such as 'operation: tools/call'."
    operation = selectors.operation
    # A rule for agents is about A2A traffic, which never comes here.
    if operation is not None and operation not in TARGET_TYPES and selectors.target_type != "agent":
        advice = suggest(operation, TARGET_TYPES)
        yield (
            ("selectors", "operation"),
            f"rules never see '{operation}', so this one would do nothing.{advice}",
        )
    for key, matcher in (("target_name", selectors.target_name), ("uri", selectors.uri)):
        if matcher and not matcher.value:
            yield ("selectors", key, "value"), "must not be empty."
        elif matcher and matcher.matcher == "glob" and not is_glob(matcher.value):
            yield ("selectors", key, "value"), LONE_BACKSLASH
    for place, message in _lists(selectors):
        yield ("selectors", *place), message


def _lists(selectors: Selectors) -> Iterator[Mistake]:
    for key in _OUR_SELECTORS:
        if (listed := getattr(selectors, key)) == []:
            yield (key,), "must not be empty. List at least one, or remove the key."
        for position, text in enumerate(listed or ()):
            if not text:
                yield (key, position), "must not be empty."
            elif key == "tools" and (problem := tool_glob_problem(text)):
                yield (key, position), problem
            elif key != "tools" and "*" in text:
                yield (key, position), "it is matched letter for letter. List each one."
    if selectors.roles and set(selectors.roles) <= set(selectors.not_roles or ()):
        yield ("not_roles",), "it leaves out everyone in 'roles', so the rule would do nothing. Remove one."
    if selectors.tools and selectors.target_name:
        yield ("tools",), "'target_name' names the target too. Move its value into this list."
    is_for_tools = selectors.operation in (None, "tools/call") and selectors.target_type in (None, "tool")
    if selectors.tools and (selectors.uri or not is_for_tools):
        yield ("tools",), "it selects only tools/call, so the rule would do nothing. Use 'target_name'."


def _effect(rule: Rule) -> Iterator[Mistake]:
    effect, selectors = rule.effect, rule.selectors
    for key in ("ask", "mark", "limit", "redact"):
        if getattr(rule, key) is not None and effect != key:
            yield (key,), f"this key belongs to a rule with 'effect: {key}'."
    if effect == "mark" and not rule.mark:
        yield ("effect",), "say which mark, as in 'mark: untrusted'."
    if effect == "limit" and not rule.limit:
        yield ("effect",), "say how much, as in 'limit: {calls: 5, seconds: 60}'."
    if effect == "allow" and selectors.marks:
        yield (
            ("selectors", "marks"),
            "a mark cannot permit, since a call in doubt marks every conversation. Use a deny or an ask.",
        )
    if selectors.stage and effect in ("allow", "ask", "limit"):
        yield ("selectors", "stage"), f"a result can be denied, marked or redacted. '{effect}' is for calls."
    for key, terms in (("limit", rule.limit), ("redact", rule.redact)):
        for place, message in terms.problems() if terms else ():
            yield (key, *place), message


def _predicates(rule: Rule) -> Iterator[Mistake]:
    for position, predicate in enumerate(rule.predicates):
        for place, message in predicate_problems(predicate, is_wary=rule.is_wary):
            yield ("predicates", position, *place), message
        for index, pointer in enumerate(predicate.all_pointers):
            if advice := _misplaced(pointer_path(pointer), rule.is_for_results):
                yield ("predicates", position, *predicate.pointer_place(index)), advice


def _misplaced(path: tuple[str, ...], is_for_results: bool) -> str | None:
    is_output = path in (("output", "text"), ("output", "kind")) or path[:2] == ("output", "json")
    if not is_for_results:
        return "a call has no output yet. Add the selector 'stage: result'." if is_output else None
    if is_output or path[:1] in (("arguments",), ("name",), ("uri",), ("_meta",)):
        return None
    return "a result has /output/text, /output/json and /output/kind, and its call has /arguments."
