"""The two exact tests, against SciPy and against counting."""

import itertools
import random

import pytest
from scipy.stats import fisher_exact

from workbench.tune.gain import Tally, _chance, _p_value


@pytest.mark.parametrize("seed", range(30))
def test_the_sign_test_is_the_share_of_flips_that_do_as_well(seed):
    chance = random.Random(seed)
    (fixed, broken, other_fixed, other_broken) = (chance.randint(0, most) for most in (4, 2, 4, 2))
    weight = chance.choice([1, 5, 0.1, 1 / 3])
    weights = [weight] * (fixed + broken) + [1] * (other_fixed + other_broken)
    seen = weight * (fixed - broken) + other_fixed - other_broken
    sums = [sum(signs) for signs in itertools.product(*((each, -each) for each in weights))]
    expected = min(1, 2 * sum(each >= seen - 1e-9 for each in sums) / len(sums))
    assert _p_value((fixed, broken), (other_fixed, other_broken), weight) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_the_chance_of_guessing_is_fishers(seed):
    chance = random.Random(seed)
    attacks, honest = chance.randint(1, 900), chance.randint(1, 40)
    missed, blocked = chance.randint(0, attacks), chance.randint(0, honest)
    table = [[attacks - missed, missed], [blocked, honest - blocked]]
    expected = min(1, 2 * fisher_exact(table, alternative="greater").pvalue)
    assert _chance(Tally(missed, attacks, blocked, honest, 0)) == pytest.approx(expected)
