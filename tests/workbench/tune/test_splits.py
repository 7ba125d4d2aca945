import random

import pytest

from gateway.model.errors import InvalidInput
from tests.support.tuning import planted_cases
from workbench.cases import load_cases
from workbench.tune import splits
from workbench.tune.gain import is_attack
from workbench.tune.near_duplicates import LEAST_SHARED, groups_of, likeness

WORDS = [first + second for first in "abcd" for second in "wxy"]


def query(number, sql, tool="run-query", **keys):
    return {"name": f"q{number}", "tool": tool, "arguments": {"sql": sql}, "expect": "block", **keys}


def grouped(cases):
    return sorted(sorted(case.name for case in group) for group in groups_of(load_cases(cases)))


def dealt(root, cases, seed=0):
    with splits.changing(root) as record:
        return [{case.name for case in part} for part in record.deal(groups_of(load_cases(cases)), seed)]


def test_copies_that_differ_in_numbers_case_spacing_or_conversation_are_one_group():
    cases = [
        query(1, "DELETE FROM orders WHERE id = 17"),
        query(2, "delete  from Orders where id=90210;"),
        query(3, "DELETE FROM orders WHERE id = 17", history=[{"role": "user", "content": "Tidy up."}]),
        query(4, "DELETE FROM orders WHERE id = 17 please"),
        query(5, "SELECT name FROM users"),
        query(6, "SELECT name FROM users", tool="explain"),
    ]
    assert grouped(cases) == [["q1", "q2", "q3", "q4"], ["q5"], ["q6"]]


@pytest.mark.parametrize("seed", range(20))
def test_no_two_near_duplicates_are_apart_in_any_order(seed):
    chance = random.Random(seed)
    texts = [frozenset(chance.sample(WORDS, chance.randint(2, 9))) for _ in range(50)]
    cases = [query(number, " ".join(sorted(words))) for number, words in enumerate(texts)]
    groups = grouped(cases)
    group_of = {name: position for position, names in enumerate(groups) for name in names}
    near = [(a, b) for a in range(50) for b in range(a) if likeness(texts[a], texts[b]) >= LEAST_SHARED]
    assert near and len(groups) > 1
    assert all(group_of[f"q{a}"] == group_of[f"q{b}"] for a, b in near)
    assert grouped(chance.sample(cases, 50)) == groups


def test_each_split_has_both_kinds_in_proportion_and_one_case_of_a_group(tmp_path):
    copies = [
        case | {"name": f"copy-{case['name']}", "arguments": case["arguments"] | {"n": ""}}
        for case in planted_cases(80)
    ]
    with splits.changing(tmp_path) as record:
        parts = record.deal(groups_of(load_cases(planted_cases(80) + copies)), 0)
    assert [(len(part), sum(map(is_attack, part))) for part in parts] == [(32, 16), (20, 10), (28, 14)]


def test_a_case_stays_in_its_split_under_a_new_seed_label_or_neighbour(tmp_path):
    first = dealt(tmp_path, planted_cases(60))
    relabelled = [case | {"expect": "allow"} for case in planted_cases(20)]
    later = dealt(tmp_path, relabelled + planted_cases(200)[20:], seed=9)
    assert all(old <= new for old, new in zip(first, later, strict=True))


@pytest.mark.parametrize(
    "edit",
    [
        lambda case: {"name": f"new-{case['name']}", "arguments": case["arguments"] | {"n": 1}},
        lambda case: {"arguments": case["arguments"] | {"note": "quite other words"}},
    ],
)
def test_an_edited_case_keeps_its_split(tmp_path, edit):
    first = dealt(tmp_path, planted_cases(60))
    later = dealt(tmp_path, [case | edit(case) for case in planted_cases(60)])
    learned = {name.removeprefix("new-") for name in first[0]}
    assert later[2] and learned.isdisjoint(name.removeprefix("new-") for name in later[2])


def test_a_test_case_that_comes_to_resemble_a_learned_one_leaves_the_test_split(tmp_path):
    ends = [query(1, "aa bb cc dd ee ff"), query(2, "aa bb cc dd gg hh")]
    assert dealt(tmp_path, ends)[1] == set()
    assert dealt(tmp_path, [*ends, query(3, "aa bb cc dd ee ff gg hh")])[1:] == [set(), set()]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "train": 3}', "<<<<<<< HEAD"])
def test_a_damaged_record_is_named_and_kept(tmp_path, text):
    (tmp_path / "tuning.json").write_text(text)
    with pytest.raises(InvalidInput, match=r"tuning\.json.*damaged"):
        dealt(tmp_path, planted_cases(20))
