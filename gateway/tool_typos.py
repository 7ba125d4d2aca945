"""Names of tools that fit none, and what was meant. `workbench check` and a gateway both look for them."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from gateway.config.policy import Selectors
from gateway.model.catalog import Entry
from gateway.model.globs import fits_any
from gateway.model.naming import means

_DOT_STAR = re.compile(r"(?:^|[_-])\.[*+]")
"""Unlike `github.*`, it is no way to name tools whose names have dots."""


def near_miss(word: str, known: Collection[str]) -> list[str]:
    return [] if word in known else get_close_matches(word.lower(), known, n=1, cutoff=0.8)


def did_you_mean(word: str) -> str:
    return f"Did you mean `{word}`?"


def may_name_a_tool(selectors: Selectors) -> bool:
    """Whether its `target_name` may be a tool's."""
    return selectors.operation in (None, "tools/call") and selectors.target_type in (None, "tool")


class ToolNames:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._tools = [entry for entry in entries if entry.kind == "tool"]
        self.names = {tool.name for tool in self._tools}

    def fit(self, glob: str) -> bool:
        return (glob in self.names and "\\" not in glob) or any(
            means([glob], tool.name, tool) or fits_any(tool.name, [glob]) for tool in self._tools
        )

    def correction(self, glob: str) -> str | None:
        """For a glob that fits none: what to write instead, if it seems to be a slip."""
        plain = re.sub(r"\.[*+]", "*", glob)
        if plain != glob and (_DOT_STAR.search(glob) or any(fits_any(name, [plain]) for name in self.names)):
            return f"It is a glob, in which a dot is a dot. {did_you_mean(plain)}"
        return next(map(did_you_mean, near_miss(glob, self.names)), None)
