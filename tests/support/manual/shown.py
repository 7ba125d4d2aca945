"""Compares the output that a page shows with what a command printed."""

import re

_ID = r"(?<![0-9a-z])(?=[a-f]*\d)[0-9a-f]{8,}(?![0-9a-z])(?:\.\.\.)?"
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?(?:Z|\+0000)?"
_MEASURE = r"\d[\d,.]* (?:ms|µs|s|fuel)\b"
_PARTS = re.compile(rf"({_ID}|{_TIME}|{_MEASURE}|\.\.\.)")


class Shown:
    """An id on the page stands for whichever the product gave, there and in each later command."""

    def __init__(self):
        self.ids = {}

    def real(self, text):
        return re.sub(_ID, lambda id: self.ids.get(id[0], id[0]), text)

    def compare(self, shown, printed):
        ids = []
        pattern = "".join(self._line(line, ids) for line in _lines(shown))
        match = re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(printed)))
        assert match, f"The page shows:\n{shown}\nThe output is:\n{printed}"
        self.ids |= dict(zip(ids, match.groups(), strict=True))

    def _line(self, line, ids):
        if line == "...":
            return r"(?:.*\n)*?"
        pattern = ""
        for part in _PARTS.split(line):
            if part in self.ids:
                pattern += self.ids[part]
            elif re.fullmatch(_ID, part):
                ids.append(part)
                pattern += "([0-9a-f]{8,})"
            elif part == "...":
                pattern += ".*"
            else:
                varying = (each for each in (_TIME, _MEASURE) if re.fullmatch(each, part))
                pattern += next(varying, re.escape(part))
        return pattern + r"\n"


def _lines(text):
    """The width of a table's columns depends on what else is in them."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
