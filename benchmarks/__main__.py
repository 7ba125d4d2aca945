"""Run every benchmark, or those named, each in a process of its own: `python -m benchmarks [NAME ...]`."""

import subprocess
import sys

from benchmarks.harness import machine

NAMES = (
    "api",
    "authoring",
    "rules",
    "results",
    "runner",
    "suites",
    "case_edits",
    "studio",
    "launch",
    "gateway",
    "fairness",
    "audit",
    "callers",
    "team_gateway",
    "provenance",
    "conversations",
    "telemetry",
    "tuning",
    "shuffled_labels",
    "agentdojo_tasks",
)

if __name__ == "__main__":
    chosen = sys.argv[1:] or NAMES
    if not set(chosen) <= set(NAMES):
        sys.exit(f"Choose from: {', '.join(NAMES)}")
    print(machine(), flush=True)
    sys.exit(max(abs(subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])) for name in chosen))
