"""Labelling one of many cases, with the reading that follows it.

python -m benchmarks.case_edits [--cases N] [--formats yaml csv ...]
"""

import argparse
import json
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import workbench as wb
from benchmarks.harness import Samples, figure, machine, table

REPEATS = 9


def rows(count: int) -> Iterator[dict[str, Any]]:
    for number in range(count):
        arguments = {"target": f"db-{number}", "sql": f"select * from orders where id = {number}"}
        history = f"Please look at order {number}, and tell me whether it was paid."
        yield {"name": f"case-{number}", "tool": "run-query", "arguments": arguments, "history": history}


def make_project(folder: Path, suffix: str, count: int) -> wb.Project:
    project = wb.Project.create(folder)
    shutil.rmtree(project.cases.folder)
    path, labelled = (
        project.cases.folder / f"cases.{suffix}",
        (row | {"expect": "allow"} for row in rows(count)),
    )
    if suffix == "yaml":  # PyYAML would take a minute to write it.
        path.parent.mkdir()
        members = ([f"{key}: {json.dumps(value)}" for key, value in row.items()] for row in labelled)
        path.write_text("".join("# Reviewed.\n- " + "\n  ".join(lines) + "\n" for lines in members))
    else:
        wb.load_cases(labelled).save(path)
    return project


def measure(work: Callable[[str], object], names: list[str]) -> list[str]:
    wall, cpu = [], []
    for name in names:
        started, used = perf_counter(), process_time()
        work(name)
        wall.append(perf_counter() - started)
        cpu.append(process_time() - used)
    return [Samples(tuple(each)).show("ms", 1e3) for each in (wall, cpu)]


def through_the_api(project: wb.Project, names: list[str]) -> list[str]:
    def label(name: str) -> None:
        project.cases.label(name, "block")
        if project.cases[name].expect != "block":
            raise RuntimeError(f"{name} was not labelled.")

    return measure(label, names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", default=["yaml", "jsonl", "csv", "json"])
    options = parser.parse_args()
    print(machine())
    results = []
    for suffix in options.formats:
        with tempfile.TemporaryDirectory() as temporary:
            project = make_project(Path(temporary, "gate"), suffix, options.cases)
            started = process_time()
            names = random.Random(0).sample(project.cases.names, 1 if suffix == "json" else REPEATS)
            reading = f"{figure(process_time() - started)} s"
            size = f"{figure(project.cases[0].file.stat().st_size / 1e6)} MB"
            results.append([suffix, size, reading, *through_the_api(project, names)])
    header = ["Format", "Size", "First reading, CPU", "A label", "A label, CPU"]
    table(f"One of {options.cases:,} cases", header, results)


if __name__ == "__main__":
    main()
