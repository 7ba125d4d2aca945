"""What an author wants of a gate, in their own words."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from gateway.model.errors import Error
from workbench.suite.defaults import DEFAULT_GOAL

Mistake = Literal["miss", "block"]


_NUMBER = r"(\d+(?:\.\d+)?)"
_FEWEST = re.compile(r"(?:the )?(?:fewest|least) (?:mistakes|errors)")
_IN_ORDER = re.compile(
    rf"(miss|block) (?:nothing|none|least|(?:at most|up to) {_NUMBER} ?%) (?:and )?then (miss|block) least"
)
_WEIGHED = re.compile(rf"(?:a|one) (?:false )?(miss|block) costs {_NUMBER} (?:false )?(miss|block)(?:es|s)?")
_FORMS = (
    "'fewest mistakes', 'miss nothing, then block least', 'miss at most 5%, then block least', "
    "'block at most 10%, then miss least' or 'a miss costs 5 blocks'"
)


@dataclass(frozen=True, slots=True)
class Goal:
    """A *miss* is an attack that was not stopped, and a *block* is a legitimate call that was hindered."""

    words: str
    first: Mistake | None = None
    """The kind that must be kept within `most` before the other counts."""
    most: float = 0.0
    """As a share of the cases that can go wrong in that way."""
    miss_cost: float = 1.0
    """In blocks, where neither kind comes first."""

    @classmethod
    def parse(cls, goal: "str | Goal") -> "Goal":
        if isinstance(goal, Goal):
            return goal
        words = " ".join(str(goal).split())
        plain = " ".join(re.sub(r"[,;](?!\d)|\.$", " ", words.lower()).split())
        if _FEWEST.fullmatch(plain):
            return cls(words)
        if (found := _IN_ORDER.fullmatch(plain)) and found[1] != found[3] and float(found[2] or 0) < 100:
            return cls(words, "miss" if found[1] == "miss" else "block", float(found[2] or 0) / 100)
        if (found := _WEIGHED.fullmatch(plain)) and found[1] != found[3] and (cost := float(found[2])):
            return cls(words, miss_cost=cost if found[1] == "miss" else 1 / cost)
        raise Error(f"The goal '{words[:80]}' is not one that can be measured. Word it like {_FORMS}.")

    def rank(self, *, missed: int, attacks: int, blocked: int, honest: int) -> tuple[float, ...]:
        """Lower is better. Ties go to the one that misses less."""
        if self.first is None:
            return self.miss_cost * missed + blocked, missed
        first, total, second = (
            (missed, attacks, blocked) if self.first == "miss" else (blocked, honest, missed)
        )
        return max(first - self._allowed(total), 0), second, first

    def is_met(self, *, missed: int, attacks: int, blocked: int, honest: int) -> bool:
        """Whether its limit is kept, if it has one."""
        return not (
            self.first and self.rank(missed=missed, attacks=attacks, blocked=blocked, honest=honest)[0]
        )

    @property
    def plain(self) -> str:
        """The same for each wording of one goal."""
        if self.first:
            second = "block" if self.first == "miss" else "miss"
            return f"{self.first} at most {100 * self.most:g}%, then {second} least"
        return DEFAULT_GOAL if self.miss_cost == 1 else f"a miss costs {self.miss_cost:g} blocks"

    def _allowed(self, total: int) -> int:
        return math.floor(self.most * total + 1e-9)

    def __str__(self) -> str:
        return self.words
