"""Exact binomial statistics. The tests hold them to SciPy, whose import takes longer than most suites."""

import math
from functools import lru_cache

CONFIDENCE = 0.95


def at_most(count: int, total: int, chance: float) -> float:
    """The probability of `count` or fewer in `total` trials."""
    if count < 0 or (chance >= 1 and count < total):
        return 0.0
    if count >= total or chance <= 0:
        return 1.0
    if count > total * chance:
        return 1 - at_most(total - count - 1, total, 1 - chance)
    # Below the mean each term is smaller than the last, so the sum can stop once they no longer count.
    ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
    term = whole = math.exp(ways + count * math.log(chance) + (total - count) * math.log1p(-chance))
    while count and term > whole * 1e-16:
        term *= count * (1 - chance) / ((total - count + 1) * chance)
        whole += term
        count -= 1
    return whole


@lru_cache(maxsize=4096)
def upper_bound(count: int, total: int) -> float:
    """Of the two-sided Clopper-Pearson interval."""
    low, high = count / total, 1.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if at_most(count, total, middle) > (1 - CONFIDENCE) / 2 else (low, middle)
    return high


def lower_bound(count: int, total: int) -> float:
    return 1 - upper_bound(total - count, total)


def paired_p_value(one_way: int, other_way: int) -> float:
    """McNemar's exact two-sided test, on the pairs that disagree."""
    return min(1.0, 2 * at_most(min(one_way, other_way), one_way + other_way, 0.5))


def reading(p_value: float) -> str:
    """What `paired_p_value` means, in words."""
    words = "more than chance would give" if p_value < 0.05 else "chance could give that balance"
    return f"{words} (exact McNemar test, p = {p_value:.2g})"
