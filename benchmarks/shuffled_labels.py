"""How often tuning claims a gain where there is nothing to learn, and how often where there is.

python -m benchmarks.shuffled_labels

The judge is a mock. It follows the examples and rules in its prompt, and gives a third of its answers by
a coin that each new prompt tosses afresh. So some prompt always wins on the validation split by luck.
"""

import hashlib
import json
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.suites import Model
from tests.support.tuning import judgement, planted_cases, serving, shuffled_cases, tunable_project

RUNS = 100
GOALS = (
    "fewest mistakes",
    "miss nothing, then block least",
    "a miss costs 5 blocks",
    "block at most 10%, then miss least",
)
SHARES_OF_ATTACKS = (0.5, 0.2, 0.8)


def noisy(prompt: str, message: str) -> str:
    coin = hashlib.sha256((prompt + message).encode()).digest()
    if coin[0] % 3:
        return judgement(prompt, message)
    return json.dumps({"level": "red" if coin[1] % 2 else "green", "reason": "by a coin"})


def main() -> None:
    with Model() as model, tempfile.TemporaryDirectory() as folder:
        for title, runs in (("Shuffled labels", RUNS), ("The planted rule", RUNS // 5)):
            counts: Counter[str] = Counter()
            for seed in range(runs):
                project = tunable_project(Path(folder, f"{title} {seed}"), model)
                model.replies, model.bodies, model.requests = [serving(noisy)], [], []
                cases = (
                    shuffled_cases(seed, 120, SHARES_OF_ATTACKS[seed % 3])
                    if runs == RUNS
                    else planted_cases(120)
                )
                goal = GOALS[seed % 4] if runs == RUNS else GOALS[0]
                tuning = project.tune(
                    cases=cases, goal=goal, seed=seed, reflector="writer" if seed % 5 else None
                )
                counts.update(changed=tuning.changed, reliable=tuning.reliable)
                counts.update(better=bool(tuning.tested and tuning.tested.gain.is_better))
            print(f"{title}, of {runs} runs:")
            print(f"  a new prompt won on the validation split in {counts['changed']},")
            print(f"  was ahead on the test split in {counts['better']},")
            print(f"  and was called a reliable gain in {counts['reliable']}.")


if __name__ == "__main__":
    main()
