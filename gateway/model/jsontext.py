"""JSON that means the same to the judge and to the upstream.

Reading refuses what two parsers could read differently. Numbers keep their exact value, and a lone
surrogate leaves as the escape that it arrived as.
"""

import re
from collections import Counter
from decimal import Decimal, InvalidOperation
from itertools import accumulate, chain
from typing import Any

import jiter
import msgspec
import simplejson

MAX_DEPTH = 128

_SHORT_TEXT = 4096
_ALL_BUT_OPENINGS = bytes(set(range(256)) - set(b",[{"))
_ALL_BUT_OPENINGS_AND_QUOTES = _ALL_BUT_OPENINGS.replace(b'"', b"")
_ALL_BUT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {repeated[:80]!r} is repeated")
    return members


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    if repr(number) == text:
        return number
    exact = Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


_decode = simplejson.JSONDecoder(object_pairs_hook=_object, parse_float=_fraction).decode
_decode_quickly = msgspec.json.Decoder(float_hook=_fraction).decode
_encode = simplejson.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False, namedtuple_as_object=False
).encode
_encode_quickly = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = simplejson.JSONEncoder(separators=(",", ":"), sort_keys=True).encode
_encode_sorted_quickly = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


def loads(source: str | bytes) -> Any:
    """Raises ValueError for bad syntax or UTF-8, NaN, a repeated key, or nesting past MAX_DEPTH."""
    try:
        data = source.encode() if isinstance(source, str) else source
        # msgspec keeps numbers exact and takes a repeated key. With jiter it is the other way round.
        jiter.from_json(data, catch_duplicate_keys=True, cache_mode="keys")
        value = _decode_quickly(data)
    except (ValueError, ArithmeticError, msgspec.DecodeError):
        return _read_slowly(source)
    if len(source) > 2 * MAX_DEPTH and (len(source) > _SHORT_TEXT or _brackets(data) > MAX_DEPTH):
        check_depth(value)
    return value


def _brackets(data: bytes) -> int:
    return data.count(b"[") + data.count(b"{")


def _read_slowly(source: str | bytes) -> Any:
    """It says what is wrong, and it reads the lone surrogates that the quick parsers refuse."""
    text = source if isinstance(source, str) else source.decode()
    # Not left to RecursionError: from 3.14 there is none on a guest's stack, where host functions run.
    steps = (1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    if any(depth > MAX_DEPTH for depth in accumulate(steps)):
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels")
    try:
        return _decode(text)
    except InvalidOperation:
        raise ValueError("a number's exponent is too large") from None


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        objects = [item for item in level if isinstance(item, dict)]
        arrays = [item for item in level if isinstance(item, list)]
        if not (objects or arrays):
            return
        level = [*chain.from_iterable(map(dict.values, objects)), *chain.from_iterable(arrays)]
    raise ValueError(f"nested deeper than {MAX_DEPTH} levels")


def has_more_values(source: bytes, limit: int) -> bool:
    """Whether it has over `limit` items and members in all. An empty array or object counts as having one.

    It parses nothing: a megabyte of small values takes a hundred times as long to read as one of text.
    """
    if len(source) <= limit or len(source.translate(None, _ALL_BUT_OPENINGS)) <= limit:
        return False
    if b"\\" in source:
        source = source.replace(b"\\\\", b"").replace(b'\\"', b"")
    most_quotes = 4 * limit + 2  # A member has at most two strings.
    pieces = source.translate(None, _ALL_BUT_OPENINGS_AND_QUOTES).split(b'"', most_quotes + 1)
    return len(pieces) > most_quotes + 1 or sum(map(len, pieces[::2])) > limit


def dumps(value: Any) -> str:
    """Compact, with keys in their given order."""
    return _encode(value)


def indented(value: Any) -> str:
    """For people to read."""
    return simplejson.dumps(value, indent=2, ensure_ascii=False)


def encode(value: Any) -> bytes:
    """For the wire and for storage: compact UTF-8, of values that are known to be JSON."""
    try:
        return _encode_quickly(value)
    except UnicodeEncodeError:  # A lone surrogate.
        return _encode(value).encode(errors="backslashreplace")


def canonical(value: Any) -> bytes:
    """The same bytes whatever the order of keys, for hashing."""
    try:
        return _encode_sorted_quickly(value)
    except UnicodeEncodeError:
        return _encode_sorted(value).encode()
