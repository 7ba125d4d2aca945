"""Template filters that mark up parts of a text and escape all of it."""

import re
from typing import Any

import simplejson
from markupsafe import Markup

from gateway.engines.prompt import CUT_MARKER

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


def pretty(value: Any) -> str:
    return simplejson.dumps(value, indent=2, ensure_ascii=False)


def size(count: float) -> str:
    return f"{count / 2**20:.3g} MiB" if count >= 2**20 else f"{count / 2**10:.0f} KiB"


FILTERS = {"cuts": cuts, "prose": prose, "pretty": pretty, "size": size}
