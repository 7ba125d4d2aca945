"""The domains of mail addresses.

A mail library guesses at what it cannot read, and each guesses differently. So this reads only the forms that
all of them agree on: `ana@example.com` and `Ana <ana@example.com>`, between commas or semicolons.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from gateway.model.operators.base import LONG_UNICODE_RUN, UNPRINTABLE, Operator
from gateway.model.operators.hosts import Domains, plain_host

# A relay may route on `%` and `!`, deliver to a `|` or `/`, and take a leading `-` for an option.
_ADDRESS = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_.+'=#-]*+)@([^@\[\]]++)")
_MAILBOX = re.compile(r' *+(?:("[^"]*+" *+|[^"<>,;]*+)<([^<>]*+)>|([^ ,;]++)) *+(?:[,;] *+|\Z)')
_NAME = re.compile(r'"[^"@<>\\]*+" *+|[^"@<>\\,;:()\[\]]*+')
# Chinese, Japanese and Korean put no space before or after an address.
_WORD = re.compile(r'[^\s<>()\[\],;:"\u00ab\u00bb\u201c-\u201e\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef]+')
_AROUND_A_WORD = ".!?'`*\u2018\u2019"


class Address(NamedTuple):
    local_part: str
    domain: str


class MailDomain(Operator):
    most_characters = 65_536

    def __init__(self, domains: Sequence[str]) -> None:
        self._domains = Domains(domains)

    def split(self, value: Any) -> list[Address | None]:
        # A line break starts another header, and an encoded word (`=?`) may hold any character.
        if not isinstance(value, str) or UNPRINTABLE.search(value) or "=?" in value:
            return [None]
        if not value.isascii() and LONG_UNICODE_RUN.search(value):
            return [None]
        found, position, text = [], 0, value.strip(" ")
        while position < len(text):
            mailbox = _MAILBOX.match(text, position)
            if not mailbox or not _NAME.fullmatch(unicodedata.normalize("NFKC", mailbox[1] or "")):
                return [None]
            found.append(_address(mailbox[2] or mailbox[3] or ""))
            position = mailbox.end()
        return found

    def test(self, item: Address | None) -> bool | None:
        return None if item is None else item.domain in self._domains

    def why_unclear(self, item: Address | None) -> str:
        return (
            "It is not a plain list of addresses. Have the agent send `ana@example.com` or "
            "`Ana <ana@example.com>`, with commas between several, and no comment, group or line break."
        )

    def typed_in(self, words: str) -> Collection[Address | None]:
        return {_address(word.strip(_AROUND_A_WORD)) for word in _WORD.findall(words) if "@" in word}


def _address(text: str) -> Address | None:
    parts = _ADDRESS.fullmatch(text)
    return Address(parts[1].lower(), domain) if parts and (domain := plain_host(parts[2])) else None
