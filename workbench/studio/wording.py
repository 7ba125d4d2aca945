"""Messages in the Studio's own terms: the control to press, and not a flag or a path in a file."""

import re
from collections.abc import Mapping
from typing import Any

from workbench.display import render
from workbench.display.markup import REWORD

_RECORD = "Run asks the engine and records its reply, as does Run suite with Ask for missing replies."
_RENEW = "Tools from a server, under Request"
_SHARED = {
    r'Record (it )?with `workbench test --record` or `?engines="record"`?\.': _RECORD,
    r"Run the drill with --record\.": "Choose Ask for missing replies, and run the drill again.",
    r"until you run with `--record` or `--live`": "until you press Run or Ask afresh",
    r"After `workbench test --record`": "After Run suite",
    r"try `--concurrency 1`": "give its connection `concurrency: 1`",
    r"Run `workbench build`": "Press Build under Action",
    r"`project\.catalog = project\.discover\(\)`": _RENEW,
}
# With a file's name before it, a path helps to mend that file by hand, and stays.
_PATH = re.compile(
    r"^(?:evaluators|governance|action_policy|\w+_connections)(?:\.[\w-]+)*\.([a-z_]+)(?:\.\d+)?: ", re.M
)


class Wording:
    def __init__(self) -> None:
        self._rules: dict[str, str] = {}

    def add(self, rules: Mapping[str, str]) -> None:
        """Each is a pattern and its replacement, as `re.sub` takes them."""
        self._rules.update(rules)

    def render(self, template: str, **values: Any) -> str:
        """With our own notes reworded, and a call's text as it is. From any thread."""
        token = REWORD.set(self.reword)
        try:
            return render(template, **values)
        finally:
            REWORD.reset(token)

    def reword(self, message: str) -> str:
        """A path that no rule names gives way to its last key, which is what a form calls the field."""
        for pattern, replacement in (*self._rules.items(), *_SHARED.items()):
            message = re.sub(pattern, replacement, message, flags=re.MULTILINE)
        return _PATH.sub(lambda path: f"{path[1].replace('_', ' ').capitalize()}: ", message)
