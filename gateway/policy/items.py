"""Predicates that test each *item* at their pointers: a value, an element of a list, or one of its addresses.

Whatever is missing or unclear counts against the caller. It makes a wary rule match, and an allow rule fail.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

from gateway.config.predicates import Predicate
from gateway.model.jsonvalue import ABSENT, as_value, pointer_path
from gateway.policy.arguments import SchemaStep, declared_steps, is_among

MOST_ITEMS = 1000

_MISSING = "It is missing. Check the pointer, or add `optional: true` if the value may be left out."
_TOO_MUCH = "There are more items or characters than one predicate reads. Have the agent send fewer at once."
_OTHER_SHAPE = (
    "The request does not have the objects and lists that the pointer goes through. Check the pointer."
)
_OTHER_TYPE = "Its type is not the one that the tool's schema declares. Have the agent send that type."
_OTHER_CASE = "The request has a key that differs from the pointer's only in letter case. Spell them alike."
_TEXT_OR_LIST = "It is JSON text for a list, which a server may read either way. Have the agent send a list."


class _Unclear(Exception):
    """Nobody can say which values a server would read. Its argument says why, and quotes no value."""


class Cause(NamedTuple):
    """What a predicate counted against the caller."""

    pointers: Sequence[str]
    doubt: str | None = None
    """If it counted only for being missing or unclear: why it is, and what to change."""


def holds_for_items(
    predicate: Predicate,
    params: dict[str, Any],
    tool: dict[str, Any] | None,
    user_words: Callable[[], str] | None,
    *,
    is_wary: bool,
) -> bool:
    needs_every = _needs_every(predicate, is_wary)
    try:
        items = _Reader(predicate, tool, one_item_excuses=needs_every == is_wary).items(params)
    except _Unclear:
        return is_wary
    if not items:
        return not is_wary
    operator, is_negative, typed = predicate.compiled, predicate.is_negative, None
    for item in items:
        answer = operator.test(item)
        if answer is False and predicate.or_typed and user_words:
            typed = operator.typed_in(user_words()) if typed is None else typed
            answer = item in typed
        if (is_wary if answer is None else answer != is_negative) != needs_every:
            return not needs_every
    return needs_every


def cause_in_items(
    predicate: Predicate, params: dict[str, Any], tool: dict[str, Any] | None, *, is_wary: bool
) -> Cause:
    """For a predicate that has held in a wary rule, or failed in an allow rule.

    It does not ask what the user typed, since reading the conversation can change a decision.
    """
    one_item_excuses = _needs_every(predicate, is_wary) == is_wary
    reader, sources = _Reader(predicate, tool, one_item_excuses=one_item_excuses), list[tuple[str, int]]()
    try:
        items = reader.items(params, sources)
    except _Unclear as unclear:
        return Cause([sources[-1][0]] if sources else predicate.all_pointers, str(unclear))
    operator, doubtful = predicate.compiled, None
    against, is_certain = dict[str, None](), False
    for (pointer, start), (_, end) in pairwise([*sources, ("", len(items))]):
        for item in items[start:end]:
            if (answer := operator.test(item)) is None:
                doubtful = doubtful or Cause([pointer], operator.why_unclear(item))
            elif (answer != predicate.is_negative) == is_wary:
                against[pointer] = None
                is_certain |= not (one_item_excuses or (predicate.or_typed and not answer))
    return doubtful if doubtful and not is_certain else Cause(list(against) or predicate.all_pointers)


def _needs_every(predicate: Predicate, is_wary: bool) -> bool:
    return predicate.items == "every" if predicate.items else not is_wary


def items_at(predicate: Predicate, params: dict[str, Any], tool: dict[str, Any] | None) -> list[Any] | None:
    """None if they are missing or unclear."""
    try:
        return _Reader(predicate, tool, one_item_excuses=False).items(params)
    except _Unclear:
        return None


class _Reader:
    def __init__(self, predicate: Predicate, tool: dict[str, Any] | None, *, one_item_excuses: bool) -> None:
        self._predicate, self._tool = predicate, tool
        self._one_item_excuses = one_item_excuses
        """Then an item that the server will not read could be a decoy."""
        self._used_default = False

    def items(self, params: dict[str, Any], sources: list[tuple[str, int]] | None = None) -> list[Any]:
        """Empty only if the predicate is optional. Raises _Unclear.

        `sources` gets each pointer as it is read, with the position of its first item.
        """
        predicate, tool = self._predicate, self._tool
        pointers = predicate.all_pointers
        schemas = [declared_steps(pointer, tool, stars=True) if tool else [] for pointer in pointers]
        found: list[Any] = []
        is_present, room = False, predicate.compiled.most_characters
        sent = _argument_names(params) if len(pointers) > 1 else None
        for pointer, steps in zip(pointers, schemas, strict=True):
            if sent is not None and not steps and _names_none_of(pointer, sent):
                continue  # It is another tool's name for the argument.
            # An argument that the tool does not take cannot stand in for one that it does.
            is_taken = bool(steps) or not any(schemas)
            if not is_taken and self._one_item_excuses:
                continue
            self._used_default = False
            values = self._values(params, pointer_path(pointer), steps)
            before = len(found)
            if sources is not None:
                sources.append((pointer, before))
            for value in islice(values, MOST_ITEMS + 1):
                if isinstance(value, str) and (room := room - len(value)) < 0:
                    raise _Unclear(_TOO_MUCH)
                found += predicate.compiled.split(value)
                if len(found) > MOST_ITEMS:
                    raise _Unclear(_TOO_MUCH)
            if next(values, ABSENT) is not ABSENT:
                raise _Unclear(_TOO_MUCH)
            is_present |= is_taken and len(found) > before and not self._used_default
        if not (is_present or predicate.optional):
            if sources:
                sources.clear()  # No one pointer is to blame.
            raise _Unclear(_MISSING)
        return found

    def _values(
        self, value: Any, keys: tuple[str, ...], steps: list[SchemaStep], *, under_star: bool = False
    ) -> Iterator[Any]:
        """`steps` are those of the last keys."""
        for done, key in enumerate(keys, 1):
            left = len(keys) - done
            step = steps[-left - 1] if left < len(steps) else None
            value = as_value(value) if isinstance(value, str) else value
            if not isinstance(value, dict | list):
                raise _Unclear(_OTHER_SHAPE)
            if key == "*":
                if len(value) > MOST_ITEMS:
                    raise _Unclear(_TOO_MUCH)
                for each in value.values() if isinstance(value, dict) else value:
                    yield from self._values(_checked(each, step), keys[done:], steps, under_star=True)
                return
            value = _member(value, key)
            if value is None:
                if under_star and not self._predicate.optional:
                    raise _Unclear(_MISSING)
                if not step or step.default is ABSENT or step.default is None:
                    return
                value, self._used_default = step.default, True
            else:
                value = _checked(value, step)
        types = steps[-1].types if steps else []
        may_be_a_list = (not types or "array" in types) and keys[:1] != ("output",)
        if isinstance(value, str) and may_be_a_list and (listed := _as_list(value)):
            if self._one_item_excuses:
                raise _Unclear(_TEXT_OR_LIST)
            yield from listed
        yield from value if isinstance(value, list) else (value,)


def _argument_names(params: dict[str, Any]) -> set[str] | None:
    arguments = params.get("arguments")
    return {name.casefold() for name in arguments} if isinstance(arguments, dict) else None


def _names_none_of(pointer: str, names: set[str]) -> bool:
    keys = pointer_path(pointer)
    return len(keys) > 1 and keys[0] == "arguments" and keys[1] != "*" and keys[1].casefold() not in names


def _member(container: dict[str, Any] | list[Any], key: str) -> Any:
    """None if it is missing, which to a server is the same as null."""
    if isinstance(container, list):
        if not (key.isdecimal() and len(key) < 18):
            raise _Unclear(_OTHER_SHAPE)
        return container[int(key)] if int(key) < len(container) else None
    folded = key.casefold()
    for other in container:
        if other != key and other.casefold() == folded:
            raise _Unclear(_OTHER_CASE)  # Go's JSON decoder, for one, would take `BCC` for `bcc`.
    return container.get(key)


def _checked(value: Any, step: SchemaStep | None) -> Any:
    """The value, if it has a type that the schema gives, or is JSON text for one."""
    if not step or not step.types or is_among(value, step.types):
        return value
    if isinstance(value, str) and (parsed := as_value(value)) is not None and is_among(parsed, step.types):
        return parsed if isinstance(parsed, dict | list) else value
    raise _Unclear(_OTHER_TYPE)


def _as_list(text: str) -> list[Any]:
    """The official SDK's servers take JSON text for a list."""
    return parsed if text.lstrip().startswith("[") and isinstance(parsed := as_value(text), list) else []
