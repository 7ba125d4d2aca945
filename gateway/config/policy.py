"""The `action_policy` section: allow and deny rules that need no engine."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from gateway.config.section import Mistake, Section, parse, repeats
from gateway.config.yamltext import Document, Location
from gateway.model.errors import suggest
from gateway.model.request import TARGET_TYPES

_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./:-]*")
_POINTER = re.compile(r"(/([^/~]|~[01])*)*")
_GLOB = re.compile(r"([^\\]|\\.)+", re.DOTALL)


class NameMatcher(Section):
    matcher: Literal["exact", "glob"]
    value: str
    """In a glob, `*` is any run, `?` is one character and a backslash escapes."""


class UriMatcher(Section):
    matcher: Literal["exact", "prefix"]
    value: str


class Selectors(Section):
    namespace: str | None = None
    operation: str | None = None
    """The MCP method."""
    target_type: Literal["tool", "resource", "prompt", "agent"] | None = None
    target_name: NameMatcher | None = None
    uri: UriMatcher | None = None
    labels: dict[str, str] = Field(default={})


class Predicate(Section):
    nullable_keys: ClassVar = ("value",)

    operator: Literal["exists", "equals", "not_equals", "one_of", "not_one_of"]
    pointer: str
    """A JSON pointer into the request's params, such as /arguments/force."""
    value: Any = None
    values: list[Any] = Field(default=[])

    @property
    def operand_key(self) -> str:
        return "values" if self.operator.endswith("one_of") else "value"

    @property
    def operands(self) -> list[Any]:
        return self.values or [self.value]

    @property
    def is_negative(self) -> bool:
        return self.operator.startswith("not_")

    @model_serializer(mode="wrap")
    def _as_written(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key in self.model_fields_set}


class Rule(Section):
    id: str
    description: str | None = None
    effect: Literal["allow", "deny"]
    selectors: Selectors
    predicates: list[Predicate] = Field(default=[])
    reason_code: str | None = None
    """Sent to the caller on a deny, as is `message`."""
    message: str | None = None
    metadata: dict[str, Any] = Field(default={})


class ActionPolicy(Section):
    rules: list[Rule] = Field(default=[])
    """Order does not matter: any deny wins, then any allow."""


def parse_policy(data: Any, document: Document | None = None, at: Location = ()) -> ActionPolicy:
    """The shape of a policy. Raises InvalidInput."""
    return parse(ActionPolicy, data, document, at)


def policy_problems(policy: ActionPolicy) -> Iterator[Mistake]:
    return ((("rules", *place), message) for place, message in rule_problems(policy.rules))


def rule_problems(rules: list[Rule]) -> Iterator[Mistake]:
    for position, name in repeats(rule.id for rule in rules):
        yield (position, "id"), f"duplicate rule id: '{name}'"
    for position, rule in enumerate(rules):
        for place, message in (*_identifiers(rule), *_selectors(rule.selectors), *_predicates(rule)):
            yield (position, *place), message


def _identifiers(rule: Rule) -> Iterator[Mistake]:
    identifiers: dict[tuple[str, ...], str | None] = {
        ("id",): rule.id,
        ("reason_code",): rule.reason_code,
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
        elif matcher and matcher.matcher == "glob" and not _GLOB.fullmatch(matcher.value):
            yield ("selectors", key, "value"), "the last backslash escapes nothing. Double it or remove it."


def _predicates(rule: Rule) -> Iterator[Mistake]:
    for position, predicate in enumerate(rule.predicates):
        place, key = ("predicates", position), predicate.operand_key
        if not _POINTER.fullmatch(predicate.pointer):
            yield (*place, "pointer"), "expected a JSON pointer, such as /arguments/force."
        if predicate.model_fields_set & {"value", "values"} != {key}:
            yield place, f"'{predicate.operator}' takes its operand in '{key}', and only there."
        elif key == "values" and not predicate.values:
            yield (*place, key), "must not be empty."
        elif predicate.operator == "exists" and not isinstance(predicate.value, bool):
            yield (*place, key), "expected true or false."
