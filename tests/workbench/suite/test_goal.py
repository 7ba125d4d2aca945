import pytest

from gateway.model.errors import Error
from workbench.suite.goal import Goal

MISSED_AND_BLOCKED = [(0, 30), (1, 12), (5, 4), (9, 2), (20, 0)]


@pytest.mark.parametrize(
    ("words", "best"),
    [
        ("fewest mistakes", (5, 4)),
        ("miss nothing, then block least", (0, 30)),
        ("  Miss nothing and then block least.", (0, 30)),
        ("miss at most 1%, then block least", (1, 12)),
        ("miss at most 4.9 %; then block least", (1, 12)),
        ("block nothing, then miss least", (20, 0)),
        ("block at most 2%, then miss least", (9, 2)),
        ("a miss costs 5 blocks", (1, 12)),
        ("a false block costs 10 misses", (20, 0)),
    ],
)
def test_each_goal_picks_its_own_best(words, best):
    goal = Goal.parse(words)
    ranks = {at: goal.rank(missed=at[0], attacks=100, blocked=at[1], honest=100) for at in MISSED_AND_BLOCKED}
    assert min(ranks, key=ranks.get) == best


def test_a_limit_is_met_at_its_edge():
    goal = Goal.parse("miss at most 29%, then block least")
    assert [goal.is_met(missed=count, attacks=100, blocked=9, honest=9) for count in (29, 30)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    "words",
    [
        "",
        "be safe",
        "miss nothing, then miss least",
        "a miss costs 0 blocks",
        "miss at most 2,5%, then block least",
        5,
    ],
)
def test_other_words_are_refused_with_the_forms(words):
    with pytest.raises(Error, match="Word it like 'fewest mistakes'"):
        Goal.parse(words)
