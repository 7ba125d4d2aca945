"""Taking secrets out of text, JSON and traces, and leaving the rest readable.

A secret is a value that we were told of, one under a name such as `access_token`, or text in the
shape of a credential. Requests are judged and forwarded as they came; only what is kept or shown
is redacted.
"""

import copy
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints
from urllib.parse import quote

from msgspec import Struct, structs

from gateway.model.jsonvalue import KeyPath, leaves
from gateway.model.trace import Evaluation
from gateway.redaction.patterns import (
    DEFAULT_RULES,
    Span,
    is_secret_name,
    marker_rule,
    name_rule,
    prefix_rule,
)

if TYPE_CHECKING:
    from gateway.config import Config

REDACTED = "[REDACTED]"

# A known value shorter than the first is not searched for, and one shorter than the second only as a word.
_SHORTEST_SECRET = 4
_SHORTEST_INSIDE_A_WORD = 8
_MOST_LEARNED = 64
_MOST_REMEMBERED = 50_000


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
        self._secrets = _spellings(secrets)
        self._fields = {name.strip().lower() for name in _given(fields)}
        self._pointers = set(_given(pointers))
        self._default_rules = default_rules
        self._rules = (
            *(DEFAULT_RULES if default_rules else ()),
            *(name_rule(name, self._is_secret_name) for name in self._fields),
            *map(marker_rule, _given(markers)),
            *map(prefix_rule, _given(token_prefixes)),
        )
        self._any_clue = re.compile("|".join(re.escape(rule.clue) for rule in self._rules)).search
        self._harmless: set[int] = set()
        """The hashes of texts that no pattern fits. A chat client resends every turn with each request."""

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

    def with_secrets(self, *secrets: str) -> "Redactor":
        wider = copy.copy(self)
        wider._secrets = self._secrets | _spellings(secrets)
        return wider

    def knowing(self, params: dict[str, Any]) -> "Redactor":
        """Also finds a request's secret arguments where a prompt, reply or reason repeats them."""
        learned = list(islice(self._secret_values(params, ("params",)), _MOST_LEARNED))
        return self.with_secrets(*learned) if learned else self

    def text(self, text: str) -> str:
        spans = self._by_pattern(text)
        for secret in self._secrets:
            if secret in text:
                spans += _places(secret, text)
        if not spans:
            return text
        pieces: list[str] = []
        position = 0
        for start, end in sorted(spans):
            if start > position or not pieces:
                pieces += text[position:start], REDACTED
            position = max(position, end)
        return "".join(pieces) + text[position:]

    def data(self, value: Any) -> Any:
        """A redacted copy of a JSON value."""
        return self._walk(value, (), [])

    def scan(self, value: Any) -> tuple[Any, list[str]]:
        """`data`, and a JSON pointer to each place that changed."""
        hits: list[KeyPath] = []
        return self._walk(value, (), hits), list(map(_pointer, hits))

    def evaluation(self, evaluation: Evaluation) -> Evaluation:
        """A copy that is safe to show or store."""
        params = evaluation.request.params
        request = structs.replace(evaluation.request, params=self._walk(params, ("params",), []))
        redacted: Evaluation = self.knowing(params)._record(structs.replace(evaluation, request=request))
        return redacted

    def _by_pattern(self, text: str) -> list[Span]:
        is_long = len(text) > 64
        if is_long and hash(text) in self._harmless:
            return []
        lowered = text.replace("İ", "i").lower()  # The one letter whose lower case is longer.
        # One pattern is quicker for a short text, and a search for each clue for a long one.
        if not (is_long or self._any_clue(lowered)):
            return []
        spans = [span for clue, find in self._rules if clue in lowered for span in find(text, lowered)]
        if is_long and not spans:
            if len(self._harmless) >= _MOST_REMEMBERED:
                self._harmless.clear()
            self._harmless.add(hash(text))
        return spans

    def _is_secret_name(self, name: str) -> bool:
        if self._fields and name.lstrip("-").lower() in self._fields:
            return True
        return self._default_rules and is_secret_name(name)

    def _is_secret(self, holder: Any, key: Any, path: KeyPath) -> bool:
        """Whether `holder[key]` is a secret by where it is, whatever it looks like."""
        if self._pointers and _pointer((*path, key)) in self._pointers:
            return True
        if not isinstance(key, str):
            return False
        # Headers and environments often come as {"name": "API_KEY", "value": "..."}.
        if key == "value" and self._is_secret_name(str(holder.get("name", holder.get("key")))):
            return True
        return self._is_secret_name(key) and not (path[-1:] == ("properties",) and _is_schema(holder[key]))

    def _secret_values(self, holder: Any, path: KeyPath) -> Iterator[str]:
        for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if self._is_secret(holder, key, path):
                yield from (str(leaf) for _, leaf in leaves(item) if not isinstance(leaf, bool))
            elif isinstance(item, (dict, list)):
                yield from self._secret_values(item, (*path, key))

    def _walk(self, value: Any, path: KeyPath, hits: list[KeyPath]) -> Any:
        if isinstance(value, str):
            if (redacted := self.text(value)) != value:
                hits.append(path)
            return redacted
        if isinstance(value, dict):
            members = {}
            for key in value:
                shown = self.text(key) if isinstance(key, str) else key
                members[shown] = self._member(value, key, path, shown, hits)
            return members
        if isinstance(value, (list, tuple)):
            return [self._member(value, index, path, index, hits) for index in range(len(value))]
        return value

    def _member(self, holder: Any, key: Any, path: KeyPath, shown: Any, hits: list[KeyPath]) -> Any:
        item = holder[key]
        if self._is_secret(holder, key, path) and not (item in (None, "") or isinstance(item, bool)):
            hits.append((*path, shown))
            return REDACTED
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


@cache
def _vocabularies(kind: type) -> dict[str, frozenset[str]]:
    """For each field, the fixed words that its type allows. A password of `pass` must not blank those."""

    def words(hint: Any) -> Iterator[str]:
        for argument in get_args(hint):
            yield from [argument] if get_origin(hint) is Literal else words(argument)

    return {name: frozenset(words(hint)) for name, hint in get_type_hints(kind).items()}


def _given(entries: Iterable[str]) -> list[str]:
    return [entry for entry in entries if entry.strip()]


def _spellings(secrets: Iterable[str]) -> frozenset[str]:
    """Each as it is, as JSON writes it and as a URL does."""
    return frozenset(
        spelling
        for secret in map(str.strip, secrets)
        if len(secret) >= _SHORTEST_SECRET and secret not in REDACTED
        for spelling in (
            secret,
            json.dumps(secret)[1:-1],
            json.dumps(secret, ensure_ascii=False)[1:-1],
            quote(secret, safe="", errors="replace"),
        )
    )


def _places(secret: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(secret, end)) >= 0:
        end = start + len(secret)
        in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
        if len(secret) >= _SHORTEST_INSIDE_A_WORD or not in_a_word:
            yield start, end


def _is_schema(value: Any) -> bool:
    """A tool's schema describes its `password` argument without holding one."""
    return isinstance(value, dict) and not value.keys().isdisjoint(("type", "anyOf", "oneOf", "$ref"))


def _pointer(path: KeyPath) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
