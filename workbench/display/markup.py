"""Template filters that mark up parts of a text and escape all of it."""

import re

from markupsafe import Markup

from gateway.engines.prompt import CUT_MARKER
from gateway.model import jsontext

LONGEST_SHOWN = 200_000
"""Above all that a model is asked to judge. More would only bloat a notebook or a report."""

_CUT = re.compile(f"({CUT_MARKER.pattern})")
_BACKTICKS = re.compile(r"`([^`]+)`")


def _wrap_matches(pattern: re.Pattern[str], text: str, wrapper: Markup) -> Markup:
    parts = enumerate(pattern.split(text))
    return Markup().join(wrapper.format(part) if position % 2 else part for position, part in parts)


def cuts(text: str) -> Markup:
    """Marks the places where a prompt leaves text out."""
    return _wrap_matches(_CUT, text, Markup("<mark>{}</mark>"))


def prose(text: str) -> Markup:
    """Backticks become code."""
    return _wrap_matches(_BACKTICKS, text, Markup("<code>{}</code>"))


def ends(text: str) -> str:
    """A text that is too long loses its middle, since padding hides things at either end."""
    if (hidden := len(text) - LONGEST_SHOWN) <= 0:
        return text
    half = LONGEST_SHOWN // 2
    return f"{text[:half]}\n[{hidden:,} characters are not shown here]\n{text[-half:]}"


def size(count: float) -> str:
    return f"{count / 2**20:.3g} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


FILTERS = {"cuts": cuts, "ends": ends, "prose": prose, "pretty": jsontext.indented, "size": size}
