"""Template filters that mark up parts of a text and escape all of it."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from markupsafe import Markup

from gateway.model import jsontext, output_text
from gateway.model.request import Output
from gateway.model.situations import situation_of
from gateway.model.trace import Evaluation
from workbench.outputs import text_of

LONGEST_SHOWN = 200_000
"""More would only bloat a notebook or a report."""

_BACKTICKS = re.compile(r"`([^`]+)`")

REWORD: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)
"""Changes our own advice, and never a user's text. The Studio names its controls in place of flags."""


def prose(text: str) -> Markup:
    """Backticks become code."""
    parts = enumerate(_BACKTICKS.split(REWORD.get()(text)))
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


def output(value: dict[str, Any]) -> str:
    """Its text alone if that is all that it says, since JSON would escape every line break."""
    said = output_text.texts(Output("result", value))
    is_plain = said == [text_of(value)] and "structuredContent" not in value and not value.get("isError")
    return said[0] if is_plain else jsontext.indented(value)


def gist(value: dict[str, Any]) -> str:
    """Of an output, for one line."""
    return text_of(value) or jsontext.dumps(value)


def before(evaluation: Evaluation) -> list[tuple[str, str]]:
    """What the request came after, as far as any stage read it. Each has a title."""
    situation = situation_of(evaluation)
    listed = {
        "had marks": situation.marks,
        "had spent": [f"{amount} of {rule}" for rule, amount in situation.counts.items()],
        "came after": [call.target for call in situation.earlier_calls],
    }
    return [(title, ", ".join(items)) for title, items in listed.items() if items]


FILTERS = {
    "before": before,
    "gist": gist,
    "output": output,
    "ends": ends,
    "prose": prose,
    "pretty": jsontext.indented,
    "size": size,
}
