"""The files that release 0.1.0 wrote. Their README says what they hold."""

import shutil
from pathlib import Path

RELEASE = Path(__file__).parents[1] / "fixtures/release-0.1.0"


def copy(place, folder):
    """Tests work on a copy, since opening may migrate it."""
    target = shutil.copytree(RELEASE / place, folder / Path(place).name)
    for file in target.glob("dot-gitignore"):
        file.rename(target / ".gitignore")
    return target


def narrowed(now, then):
    """`now` without the members that `then` lacks. A later release may add members, and may not lose any."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [narrowed(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_kept(now, then):
    assert narrowed(now, then) == then
