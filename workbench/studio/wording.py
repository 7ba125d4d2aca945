"""Messages in the Studio's own terms: the control to press, and not a flag or a path in a file."""

import re
from collections.abc import Mapping


class Wording:
    def __init__(self) -> None:
        self._rules: dict[str, str] = {}

    def add(self, rules: Mapping[str, str]) -> None:
        """Each is a pattern and its replacement, as `re.sub` takes them."""
        self._rules.update(rules)

    def reword(self, message: str) -> str:
        for pattern, replacement in self._rules.items():
            message = re.sub(pattern, replacement, message, flags=re.MULTILINE)
        return message
