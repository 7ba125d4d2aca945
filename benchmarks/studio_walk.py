"""Longer random walks than the tests take: `python -m benchmarks.studio_walk FIRST_SEED COUNT MOVES`.

Every third one has a gateway.
"""

import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.support.walk import Walk, moves


def main(first: int = 1, count: int = 20, length: int = 150) -> None:
    os.environ.setdefault("WALK_KEY", "the-key-of-a-caller-in-the-walk")
    done, failed = Counter[str](), []
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                done += Walk(Path(folder), seed).go(
                    length, moves.WITHOUT_A_GATEWAY if seed % 3 else moves.ALL
                )
            except Exception:
                failed.append(seed)
                print(f"Seed {seed}\n{traceback.format_exc(-3)}", flush=True)
    print(
        f"{count - len(failed)} of {count} walks held, with {done.total():,} commands of {len(done)} kinds."
    )
    sys.exit(f"These seeds did not: {failed}" if failed else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
