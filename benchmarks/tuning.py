"""What each process-wide trick saves. One that saves under 3% does not belong in the product.

python -m benchmarks.tuning
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import interleave, table
from benchmarks.suites import MockModel, make_project, ours
from benchmarks.whole_process import measure

_HISTORY = [
    {"role": role, "content": "Look into the slow checkout. " * 8} for role in ("user", "assistant") * 4
]
_SEEDS = [{"tool": "run-query", "history": _HISTORY}]
_REPLAY = "from workbench.cli import main; main(['test'])"
_DEMO = "import runpy; runpy.run_module('workbench.launch.demo', run_name='__main__')"
_COLLECTING = "from workbench import garbage; garbage.pause = garbage.resume = lambda: None"
_UNPACKED = "import pickle; pickle.dumps = pickle.loads = lambda value: value"


def _saving(title: str, folder: Path, code: str, undoing: str, figure: str) -> list[str]:
    def run(before: str) -> float:
        return getattr(
            measure(
                [sys.executable, "-c", f"import os; os.dup2(os.open(os.devnull, 0), 0); {before}; {code}"],
                folder,
            ),
            figure,
        )

    tuned, plain = interleave({"with": partial(run, "pass"), "without": partial(run, undoing)}).values()
    unit = "MB" if figure == "megabytes" else "s of CPU"
    return [title, tuned.show(unit), plain.show(unit), f"{1 - tuned.median / plain.median:.0%}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = MockModel()
        small, large = (make_project(Path(folder, str(n)), model, _SEEDS, n) for n in (1000, 4000))
        for project in (small, large):
            ours(project, "--record")
        rows = [
            _saving("The collector, replaying 1,000 cases", small.root, _REPLAY, _COLLECTING, "cpu_seconds"),
            _saving("The collector, starting the demo server", small.root, _DEMO, _COLLECTING, "cpu_seconds"),
            _saving("Packed calls, replaying 4,000 cases", large.root, _REPLAY, _UNPACKED, "megabytes"),
        ]
    table("Process-wide tuning", ["", "with", "without", "saves"], rows)


if __name__ == "__main__":
    main()
