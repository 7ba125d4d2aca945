"""Taking secrets out of text, JSON and traces, and leaving the rest readable.

A secret is a value that we were told of, one under a name such as `access_token`, or text in the
shape of a credential. One that a call or its conversation gives away is *learned*, and then found wherever
it is repeated. Requests are judged and forwarded as they came; only what is kept or shown is redacted.

patterns      names and shapes
passwords     the notations that do not write `name=value`
private_keys  the lines of a key
finding       the built-in rules and the user's, applied to text, JSON and conversations
places        the parts of a JSON value
known         values that were told or learned
removed       what a gate took out of a server's output
substitutes   made-up text in the shape of a secret
"""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from gateway.model.jsonvalue import KeyPath, as_value
from gateway.model.reasons import Reason
from gateway.model.request import Output
from gateway.model.trace import Evaluation
from gateway.redaction.finding import SecretFinder
from gateway.redaction.known import REDACTED, KnownValues, blanked
from gateway.redaction.patterns import Span
from gateway.redaction.places import (
    MAY_BE_ENCODED,
    PARAMS,
    as_pointer,
    decoding,
    encoded_member,
    holds_a_name,
    keyed,
    texts_in,
)
from gateway.redaction.removed import removed_from

if TYPE_CHECKING:
    from gateway.config import Config

__all__ = ["REDACTED", "Redactor"]

Rewrite = Callable[[str, list[Span]], str]
"""Takes a text, and where its secrets are. They may overlap."""

_NOTHING = KnownValues()
_PLAIN_WORD = re.compile(r"[A-Za-z_-]{1,24}")


class Redactor:
    def __init__(
        self,
        secrets: Iterable[str] = (),
        *,
        fields: Iterable[str] = (),
        pointers: Iterable[str] = (),
        markers: Iterable[str] = (),
        token_prefixes: Iterable[str] = (),
        default_rules: bool = True,
    ) -> None:
        self._told, self._learned = KnownValues(secrets), _NOTHING
        given = {"fields": fields, "pointers": pointers, "markers": markers, "token_prefixes": token_prefixes}
        self._finder = SecretFinder(given, default_rules)

    @classmethod
    def for_config(cls, config: "Config", *extra_secrets: str) -> "Redactor":
        """With the rules under `audit`, and the credential of every connection."""
        return cls(
            (*config.connections.secrets(), *extra_secrets),
            fields=config.audit.sensitive_fields,
            pointers=config.audit.sensitive_json_pointers,
            markers=config.audit.credential_markers,
            token_prefixes=config.audit.token_prefixes,
            default_rules=config.audit.include_default_redaction_rules,
        )

    @property
    def openings(self) -> list[str]:
        """The user's own markers and prefixes, which announce a secret and are no part of it."""
        return [*self._finder.own_rules["markers"], *self._finder.own_rules["token_prefixes"]]

    def knows_any_in(self, text: str) -> bool:
        return bool(self._told.spans(text))

    def known_in(self, value: Any) -> list[str]:
        """The secrets that it was told of and that the value holds."""
        return sorted(self._told.found_in(texts_in(value)))

    def given_away_in(self, chat: Sequence[dict[str, Any]]) -> list[str]:
        """The secrets that it would learn from these messages."""
        found: list[str] = []
        for message in chat:
            self._finder.gather_said(message, found)
        return found

    def arguments_for(self, value: Any) -> dict[str, Any]:
        """For another process to make a redactor that treats this value alike, and knows no other secret."""
        return {
            "secrets": self.known_in(value),
            **self._finder.own_rules,
            "default_rules": self._finder.default_rules,
        }

    # Knowing more, or less

    def with_secrets(self, *secrets: str) -> "Redactor":
        wider = copy.copy(self)
        wider._told = KnownValues((*self._told.values, *secrets))
        return wider

    def joined(self, other: "Redactor | None") -> "Redactor":
        """Finds what either does."""
        if other is None or other is self:
            return self
        both = self
        if (self._finder.own_rules, self._finder.default_rules) != (
            other._finder.own_rules,
            other._finder.default_rules,
        ):
            rules = {
                kind: [*own, *other._finder.own_rules[kind]] for kind, own in self._finder.own_rules.items()
            }
            both = Redactor(
                self._told.values,
                **rules,
                default_rules=self._finder.default_rules or other._finder.default_rules,
            )
        return both.with_secrets(*other._told.values).learning(self._learned.values | other._learned.values)

    def knowing(self, params: dict[str, Any], chat: Sequence[dict[str, Any]] | None = ()) -> "Redactor":
        """Also finds the secrets of a request and its conversation where anything repeats them."""
        found = self.given_away_in(chat) if chat else []
        self._finder.gather(params, PARAMS, found)
        return self.learning(found) if found else self

    def knowing_from(self, evaluation: Evaluation) -> "Redactor":
        request, found = evaluation.request, list(removed_from(evaluation))
        if request.output:
            self._finder.gather(request.output.value, (), found)
        for call in (call for trace in evaluation.traces for call in trace.earlier_calls):
            self._finder.gather({"arguments": call.arguments}, PARAMS, found)
        return self.knowing(request.params, evaluation.all_turns).learning(found)

    def for_reasons_of(self, evaluation: Evaluation) -> "Redactor":
        """For an audit event or a log line. A large request is searched only if those may quote it."""
        return self.knowing_from(evaluation) if _may_be_quoted(evaluation) else self

    def learning(self, secrets: Iterable[str]) -> "Redactor":
        if not (news := set(secrets) - self._learned.values):
            return self
        wider = copy.copy(self)
        wider._learned = KnownValues(self._learned.values | news)
        return wider

    def within(self, value: Any) -> "Redactor":
        """Without the learned secrets that the value does not hold, and so a reply to it cannot repeat."""
        if not self._learned.values:
            return self
        narrower = copy.copy(self)
        narrower._learned = KnownValues(self._learned.found_in(texts_in(value)))
        return narrower

    # Redacting

    def spans(self, text: str, *, is_name: bool = False) -> list[Span]:
        """A password such as `user` must not take a key or a role with it, so a name keeps plain words."""
        spans = self._finder.spans(text)
        if self._told.values:
            spans += self._told.spans(text)
        if self._learned.values:
            learned = self._learned.spans(text)
            spans += [at for at in learned if not _PLAIN_WORD.fullmatch(text, *at)] if is_name else learned
        return spans

    def text(self, text: str) -> str:
        return blanked(text, spans) if (spans := self.spans(text)) else text

    def name(self, text: str) -> str:
        return blanked(text, spans) if (spans := self.spans(text, is_name=True)) else text

    def data(self, value: Any) -> Any:
        """A redacted copy of a JSON value."""
        return self._walk(value, (), [])

    def scan(self, value: Any) -> tuple[Any, list[str]]:
        """`data`, and a JSON pointer to each place that changed."""
        hits: list[KeyPath] = []
        return self._walk(value, (), hits), list(map(as_pointer, hits))

    def rewritten(self, value: Any, rewrite: Rewrite) -> Any:
        """A copy of the same structure, in which `rewrite` has dealt with each text or number's secrets."""

        def walk(item: Any, path: KeyPath, is_secret: bool) -> Any:
            if isinstance(item, dict | list | tuple):
                parts = {
                    key: walk(part, (*path, key), is_secret or self._finder.is_secret(item, key, path))
                    for key, part in keyed(item)
                }
                if not isinstance(item, dict):
                    return list(parts.values())
                if key := encoded_member(item):
                    parts[key] = decoding(item, key, lambda text: walk(text, (*path, key), is_secret))
                return {rewrite(key, self.spans(key, is_name=True)): part for key, part in parts.items()}
            if item is None or isinstance(item, bool):
                return item
            text = str(item)
            spans = self.spans(text, is_name=holds_a_name(path)) + ([(0, len(text))] if is_secret else [])
            if not spans:
                return item
            return rewrite(text, spans) if isinstance(item, str) else as_value(rewrite(text, spans))

        return walk(value, (), False)

    def evaluation(self, evaluation: Evaluation) -> Evaluation:
        """A copy that is safe to show or store. It has no conversation."""
        return self.knowing_from(evaluation)._evaluation(evaluation, self.text(evaluation.request.namespace))

    def _evaluation(self, evaluation: Evaluation, namespace: str) -> Evaluation:
        request, trace = evaluation.request, evaluation.trace
        output = request.output
        if output and trace.redacted is not None:
            output = Output(output.kind, trace.redacted)
        # Some of what was removed may be too short to be learned.
        chain = [structs.replace(link, removed=(), redacted=None) for link in trace.chain]
        rest = structs.replace(
            evaluation,
            request=structs.replace(request, params={}, output=output),
            trace=structs.replace(trace, removed=(REDACTED,) * len(trace.removed), chain=chain, call=None),
            chat=(),
            other_chats=(),
        )
        redacted: Evaluation = self._record(rest)
        redacted.trace.call = trace.call and self._evaluation(trace.call, namespace)
        params = self._walk(request.params, PARAMS, [])
        request = structs.replace(request, params=params, namespace=namespace, output=redacted.request.output)
        return structs.replace(redacted, request=request)

    def _walk(self, value: Any, path: KeyPath, hits: list[KeyPath]) -> Any:
        if isinstance(value, str):
            if spans := self.spans(value, is_name=holds_a_name(path)):
                redacted = blanked(value, spans)
                hits += [path] if redacted != value else []
                return redacted
            return value
        if isinstance(value, dict):
            members = {}
            for key in value:
                shown = self.name(key) if isinstance(key, str) else key
                members[shown] = self._member(value, key, path, shown, hits)
            return members
        if isinstance(value, (list, tuple)):
            return [self._member(value, index, path, index, hits) for index in range(len(value))]
        return value

    def _member(self, holder: Any, key: Any, path: KeyPath, shown: Any, hits: list[KeyPath]) -> Any:
        item = holder[key]
        if self._finder.is_secret(holder, key, path) and not (item in (None, "") or isinstance(item, bool)):
            hits.append((*path, shown))
            return REDACTED
        if key in MAY_BE_ENCODED and key == encoded_member(holder):
            redacted = decoding(holder, key, self.text)
            hits += [(*path, shown)] if redacted != item else []
            item = redacted
        return self._walk(item, (*path, shown), hits)

    def _record(self, value: Any, vocabulary: frozenset[str] = frozenset()) -> Any:
        """Every field of a trace's records, so that one added later is covered too."""
        if isinstance(value, Enum) or (isinstance(value, str) and value in vocabulary):
            return value
        if isinstance(value, Struct) or is_dataclass(value) or hasattr(value, "_fields"):
            kind: Any = type(value)
            fields = _vocabularies(kind).items()
            return kind(**{name: self._record(getattr(value, name), words) for name, words in fields})
        if isinstance(value, list | tuple):
            return type(value)(self._record(item, vocabulary) for item in value)
        return self.data(value)


def _may_be_quoted(evaluation: Evaluation) -> bool:
    """A rule's message is fixed, and the refusal of a call that is too large gives only numbers."""
    if evaluation.request.method != "tools/call" or evaluation.trace.approval:
        return True
    return any(
        trace.action or (record.detail and record.reason_code is not Reason.INPUT_TOO_LARGE)
        for trace in evaluation.traces
        if (record := trace.evaluator)
    )


@cache
def _vocabularies(kind: type) -> dict[str, frozenset[str]]:
    """For each field, the fixed words that its type allows. A password of `pass` must not blank those."""

    def words(hint: Any) -> Iterator[str]:
        for argument in get_args(hint):
            yield from [argument] if get_origin(hint) is Literal else words(argument)

    return {name: frozenset(words(hint)) for name, hint in get_type_hints(kind).items()}
