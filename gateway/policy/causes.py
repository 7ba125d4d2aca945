"""Notes that tell an author which predicates refused a request. Only a refusal pays for them.

A note repeats the rule and never the request, so it holds no secret of a caller's and does not grow with one.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from gateway.config.policy import Rule
from gateway.config.predicates import Predicate
from gateway.model.catalog import Entry
from gateway.model.request import Request
from gateway.model.trace import Note
from gateway.policy.items import Cause
from gateway.policy.rules import cause_of, first_failing

_MOST_RULES = 3
"""Each has its predicates tested a second time."""


def why_denied(matched: Sequence[Rule], request: Request, entry: Entry | None) -> Iterator[Note]:
    for rule in islice((rule for rule in matched if rule.effect == "deny"), _MOST_RULES):
        for test in rule.predicates:
            yield _note(rule, test, "held", cause_of(rule, test, request, entry))


def why_not_allowed(
    selecting: Sequence[Rule], request: Request, entry: Entry | None, user_words: Callable[[], str]
) -> Iterator[Note]:
    """Of the allow rules that a missing or unclear value has failed."""
    # The predicates of a rule with `marks` may never have been tested.
    tested = (rule for rule in selecting if rule.effect == "allow" and not rule.selectors.marks)
    for rule in islice(tested, _MOST_RULES):
        test = first_failing(rule, request, entry, user_words)
        if test and (cause := cause_of(rule, test, request, entry)).doubt:
            yield _note(rule, test, "failed", cause)


def _note(rule: Rule, test: Predicate, verb: str, cause: Cause) -> Note:
    number = next(number for number, each in enumerate(rule.predicates, 1) if each is test)
    pointers = " or ".join(f"`{pointer}`" for pointer in cause.pointers)
    said = f"In rule {rule.id}, predicate {number} (`{test.operator}`) {verb} on {pointers}"
    return Note("hint", f"{said} because the value is unclear. {cause.doubt}" if cause.doubt else f"{said}.")
