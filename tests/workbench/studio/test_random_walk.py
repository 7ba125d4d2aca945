"""Two short walks. `python -m benchmarks.studio_walk` takes many long ones."""

import pytest

from tests.support.walk import Walk, moves


@pytest.mark.parametrize(("seed", "available"), [(1, moves.WITHOUT_A_GATEWAY), (3, moves.ALL)])
def test_a_walk_loses_nothing_changes_only_what_is_shown_and_shows_nothing_untrue(
    tmp_path, monkeypatch, seed, available
):
    monkeypatch.setenv("WALK_KEY", "the-key-of-a-caller-in-the-walk")
    done = Walk(tmp_path, seed).go(60, available)
    assert len(+done) > 12, "Most commands were refused, so the walk shows little."
