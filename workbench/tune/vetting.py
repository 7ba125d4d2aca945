"""What passes between a prompt and a reflector: no secret goes out, and no text that hides comes in."""

import re
import unicodedata
from collections import defaultdict, deque

from gateway.engines.prompt import CONTROL_TOKEN
from gateway.redaction import REDACTED, Redactor

_HIDDEN = frozenset(("Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"))
_SPELLING = "\n\r\t\u200c\u200d"
"""Persian and the Indic scripts need the two joiners."""
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef\u200c\u200d]{3}|[\U000e0100-\U000e01ef]")


def hides_text(new: str, old: str) -> bool:
    """Whether it adds characters that a model reads, and a person who reads the diff does not see.

    A control token can be seen, but not that it starts another turn.
    """
    if len(CONTROL_TOKEN.findall(new)) > len(CONTROL_TOKEN.findall(old)):
        return True
    added = set(new).difference(old, _SPELLING)
    runs = (run for run in _SELECTORS.findall(new) if run not in old)
    return any(runs) or any(unicodedata.category(each) in _HIDDEN for each in added)


def with_secrets(new: str, old: str, redactor: Redactor) -> str | None:
    """`new` was written from a redacted `old`. None if it reworded a line that held a secret."""
    if not (spans := redactor.spans(old)):
        return new
    breaks = [at for at, each in enumerate(old) if each == "\n" and not any(a <= at < b for a, b in spans)]
    lines = (old[start + 1 : end] for start, end in zip([-1, *breaks], [*breaks, len(old)], strict=True))
    written: defaultdict[str, deque[str]] = defaultdict(deque)
    for shown, line in zip(redactor.text(old).split("\n"), lines, strict=True):
        written[shown.strip()].append(line)
    restored = []
    for line in new.split("\n"):
        if REDACTED in line and not written[line.strip()]:
            return None
        restored.append(written[line.strip()].popleft() if REDACTED in line else line)
    return "\n".join(restored)
