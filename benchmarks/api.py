"""The Python API on a small project and a large one. The stand-in model answers, so no time is a model's.

python -m benchmarks.api [--released PATH]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import workbench as wb
from benchmarks import whole_process
from benchmarks.harness import interleave, machine, table, timed

SIZES = {"small": (10, 10), "large": (10_000, 5_000)}
"""Cases and tools."""

_serial = count()


def in_new_process(statement: str, folder: Path):
    """Seconds for the statement, without the interpreter's own start."""
    code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    return lambda: float(subprocess.check_output([sys.executable, "-c", code], cwd=folder))


def make_project(folder: Path, cases: int, tools: int) -> wb.Project:
    project = wb.Project.create(folder)
    project.catalog = [{"name": f"read-{number}", "description": "Reads. " * 20} for number in range(tools)]
    (project.cases.folder / "basics.yaml").unlink()
    lines = (
        # One in ten fails, so that the report has traces to show.
        {"tool": "read-logs", "arguments": {"line": number}, "expect": "allow" if number % 10 else "block"}
        for number in range(cases)
    )
    (project.cases.folder / "many.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return project


def measure(project: wb.Project) -> dict[str, str]:
    results, gate = project.test(), project.evaluators["safety-gate"]
    opening = "import workbench as wb; project = wb.Project('.'); project.config"
    contenders = {
        "`import workbench`": in_new_process("import workbench", project.root),
        "Import, and open the project": in_new_process(opening, project.root),
        "Import, open, and a first `run`": in_new_process(
            f"{opening}; project.run(wb.call('t'))", project.root
        ),
        "`run`": timed(lambda: project.run(wb.call("read-logs", {"line": next(_serial)}))),
        "Set the prompt": timed(lambda: gate.update(prompt=f"{gate.prompt} {next(_serial)}")),
        "`test`": timed(project.test),
        "`report`": timed(lambda: results.report(project.root / "report.html")),
        "`check`": timed(project.check),
    }
    return {name: samples.show("ms", 1000) for name, samples in interleave(contenders, repeats=3).items()}


def against_release(folder: Path, released: Path, repeats: int = 11) -> None:
    """Whole processes, with the interpreter's own start, on a project that the release made."""
    whole_process.measure([released, "-m", "workbench", "new", "both"], folder)
    opening = "import workbench as wb; project = wb.Project('.')"
    programs = {
        "`workbench --help`": ["-m", "workbench", "--help"],
        "`wb.Project(path)`": ["-c", opening],
        "That, and reading `wanaku.yaml`": ["-c", f"{opening}; project.config"],
        "That, and a first decision": ["-c", f"{opening}; project.run(wb.call('t'))"],
    }
    rows = []
    for name, arguments in programs.items():
        rounds = [
            [
                whole_process.measure([python, *arguments], folder / "both")
                for python in (released, sys.executable)
            ]
            for _ in range(1 + repeats)
        ]
        rows.append([name, *whole_process.compared(*zip(*rounds[1:], strict=True))])
    table(f"A new process against the last release ({machine()})", ["", *whole_process.COMPARISON], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    whole_process.add_released_option(parser)
    released = parser.parse_args().released
    with tempfile.TemporaryDirectory() as scratch:
        whole_process.cache_bytecode_in(Path(scratch))
        if released:
            against_release(Path(scratch), released)
            return
        columns = [measure(make_project(Path(scratch, name), *size)) for name, size in SIZES.items()]
    header = ["", *(f"{cases:,} cases, {tools:,} tools" for cases, tools in SIZES.values())]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    table(f"The Python API ({machine()})", header, rows)


if __name__ == "__main__":
    main()
