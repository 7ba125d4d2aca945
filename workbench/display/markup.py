"""Template filters that mark up parts of a text and escape all of it."""

import re

from markupsafe import Markup

from gateway.model import jsontext

LONGEST_SHOWN = 200_000
"""More would only bloat a notebook or a report."""

_BACKTICKS = re.compile(r"`([^`]+)`")


def prose(text: str) -> Markup:
    """Backticks become code."""
    parts = enumerate(_BACKTICKS.split(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if position % 2 else part for position, part in parts
    )


def ends(text: str) -> str:
    """A text that is too long loses its middle, since padding hides things at either end."""
    if (hidden := len(text) - LONGEST_SHOWN) <= 0:
        return text
    half = LONGEST_SHOWN // 2
    return f"{text[:half]}\n[{hidden:,} characters are not shown here]\n{text[-half:]}"


def size(count: float) -> str:
    return f"{count / 2**20:.3g} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


FILTERS = {"ends": ends, "prose": prose, "pretty": jsontext.indented, "size": size}
