"""Static HTML and text for every result, so that it reads the same on GitHub, nbviewer and a terminal.

A result names a template. `templates/NAME.html` is escaped automatically, and `templates/NAME.txt` loses
the control characters that a terminal would obey. Both get the result as `it`.
"""

import math
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from gateway.model import jsontext
from gateway.model.caller import Caller
from workbench.times import written_time

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATES = Path(__file__).parent / "templates"

_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Shown:
    __slots__ = ()

    template: ClassVar[str]

    def _repr_html_(self) -> str:
        return render("frame.html", body=f"{self.template}.html", it=self)

    def __repr__(self) -> str:
        return render(f"{self.template}.txt", it=self)


def render(template: str, **values: Any) -> str:
    return printable(_environment().get_template(template).render(values).strip())


def printable(text: str) -> str:
    return _UNSHOWABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def duration(ms: float) -> str:
    if ms >= 1000:
        return f"{ms / 1000:.1f} s"
    return f"{ms:.0f} ms" if ms >= 10 else f"{ms:.1f} ms"


def money(dollars: float) -> str:
    """Cents, or two significant digits, so that a small sum does not read as none."""
    digits = max(2, 1 - math.floor(math.log10(dollars))) if dollars else 0
    return f"${dollars:,.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shorten(text: object, limit: int = 160) -> str:
    """One line."""
    line = str(text)[: limit + 1].replace("\n", "\\n")
    return line if len(line) <= limit else f"{line[: limit - 1]}\N{HORIZONTAL ELLIPSIS}"


def shown_caller(caller: Caller) -> str:
    roles = f" ({', '.join(caller.roles)})" if caller.roles else ""
    return shorten(caller.name + roles, 120)


@cache
def _environment() -> "Environment":
    import jinja2

    from workbench.display.markup import FILTERS

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(json=jsontext.dumps, duration=duration, shorten=shorten, number="{:,}".format)
    environment.filters.update(FILTERS, caller=shown_caller, money=money, counted=counted, time=written_time)
    return environment
