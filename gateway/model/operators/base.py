"""What every operator offers."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
LONG_UNICODE_RUN = re.compile(r"(?<![^\x00-\x7f])[^\x00-\x7f]{256}")
"""Longer than any name. The time to normalise a run of accents grows with the square of its length."""

NOT_TEXT = "It is not text. Check that the pointer leads to a text, or to a list of texts."


class Operator(ABC):
    most_characters: float = math.inf
    """Of all the text that one predicate gives it, where reading that is costly."""

    @abstractmethod
    def test(self, item: Any) -> bool | None:
        """None if the item is unclear."""

    @abstractmethod
    def why_unclear(self, item: Any) -> str:
        """For the rule's author. It quotes nothing of the item, which may be a secret, or huge."""

    def split(self, value: Any) -> list[Any]:
        """The items to test in one value."""
        return [value]

    def typed_in(self, words: str) -> Collection[Any]:
        """The items that a person's words name, each of them whole."""
        return ()
