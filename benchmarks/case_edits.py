"""Labelling one of many cases, with the reading that follows it: through the API, and in the Studio.

python -m benchmarks.case_edits [--cases N] [--formats yaml csv ...] [--judged]

In the Studio it is timed from the command until the views that show the label are ready to be sent.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter, process_time, sleep
from typing import Any

import workbench as wb
from benchmarks.harness import Samples, figure, machine, table
from tests.support.studio import Browser

REPEATS = 9
PAUSE_S = 0.5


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
        sleep(PAUSE_S)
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


def in_the_studio(project: wb.Project, names: list[str], is_judged: bool) -> list[str]:
    browser = Browser(project)
    if is_judged:
        browser.do("cases.run", engines="replay")
        browser.finish("suite")

    def label(name: str) -> None:
        before = browser.views["marks"]
        browser.do("cases.label", name=name, expect="warn")
        if browser.views["marks"] == before:
            raise RuntimeError(f"The label of {name} is not shown.")

    try:
        return measure(label, names)
    finally:
        browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", default=["yaml", "jsonl", "csv", "json"])
    parser.add_argument("--judged", action="store_true", help="run the suite in the Studio first")
    options = parser.parse_args()
    print(machine())
    results = []
    for suffix in options.formats:
        with tempfile.TemporaryDirectory() as temporary:
            project = make_project(Path(temporary, "gate"), suffix, options.cases)
            started = process_time()
            names = random.Random(0).sample(project.cases.names, REPEATS)
            reading = f"{figure(process_time() - started)} s"
            size = f"{figure(project.cases[0].file.stat().st_size / 1e6)} MB"
            by_api = through_the_api(project, names)
            results.append([suffix, size, reading, *by_api, *in_the_studio(project, names, options.judged)])
    header = ["Format", "Size", "First reading, CPU", "API", "API, CPU", "Studio", "Studio, CPU"]
    table(f"One of {options.cases:,} cases", header, results)


if __name__ == "__main__":
    main()
