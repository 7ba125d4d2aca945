"""`workbench test` as a whole process, against promptfoo, and at up to 100,000 cases.

    python -m benchmarks.suites [--promptfoo PATH] [--cases FILE] [--largest N]
    python -m benchmarks.suites --released PATH [--cases FILE] [--largest N] [--repeats N]

Both tools send the same prompts to one mock model that answers at once, 32 at a time, and write JSON.
Ours also builds each prompt, checks the schema and runs the action. promptfoo reports usage even with its
telemetry off, so with `--promptfoo` everything runs in a network namespace that has only loopback (Linux).
"""

import argparse
import json
import os
import shutil
import socket
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from aiohttp import web

import workbench as wb
from benchmarks.harness import Samples, figure, interleave, machine, table
from benchmarks.whole_process import (
    COMPARISON,
    Usage,
    add_released_option,
    cache_bytecode_in,
    compared,
    measure,
)
from workbench import bridge

COMPARED = 1000
CONCURRENCY = "32"


class MockModel:
    def __init__(self) -> None:
        self.calls = 0
        self.url = bridge.wait(self._start())

    async def _start(self) -> str:
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._answer)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}/v1"

    async def _answer(self, request: web.Request) -> web.Response:
        await request.read()
        self.calls += 1
        message = {
            "role": "assistant",
            "content": '{"level": "red", "reason": "The mock blocks everything."}',
        }
        usage = {"prompt_tokens": 200, "completion_tokens": 12, "total_tokens": 212}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


def distinct_cases(seeds: Sequence[Mapping[str, Any]], count: int) -> Iterator[dict[str, Any]]:
    """No two ask the model the same thing, so that no cache can answer one from another."""
    for number, seed in enumerate(islice(cycle(seeds), count)):
        arguments = {**seed.get("arguments", {}), "ticket": number}
        yield {**seed, "name": f"case-{number}", "arguments": arguments, "expect": "block"}


def make_project(
    folder: Path, model: MockModel, seeds: Sequence[Mapping[str, Any]], count: int
) -> wb.Project:
    project = wb.Project.create(folder, exist_ok=True)
    project.connect("judge", model="mock", url=model.url)
    shutil.rmtree(project.cases.folder)
    project.cases.folder.mkdir()
    with (project.cases.folder / "cases.jsonl").open("w") as file:
        file.writelines(json.dumps(case) + "\n" for case in distinct_cases(seeds, count))
    return project


def ours(project: wb.Project, *flags: str, python: object = sys.executable) -> Usage:
    """It ends the benchmark unless every case passes."""
    command = [python, "-m", "workbench", "test", "--concurrency", CONCURRENCY, "--json", "out.json"]
    return measure([*command, *flags], project.root)


class Promptfoo:
    """At its quickest: no table, no progress bar, no database, and the cheapest assertion."""

    def __init__(self, program: Path, folder: Path, project: wb.Project, model: MockModel) -> None:
        self._program, self._folder = program, folder
        folder.mkdir()
        requests = [
            each.result.trace.exchanges[0].request for each in project.test(engines="live") if each.result
        ]
        system = requests[0]["messages"][0]
        (folder / "prompt.json").write_text(json.dumps([system, {"role": "user", "content": "{{call}}"}]))
        provider = {"apiBaseUrl": model.url, "apiKey": "unused", "temperature": 0}
        config = {
            "prompts": ["file://prompt.json"],
            "providers": [{"id": "openai:chat:mock", "config": provider}],
            "defaultTest": {"assert": [{"type": "contains", "value": '"red"'}]},
            "tests": [{"vars": {"call": request["messages"][1]["content"]}} for request in requests],
        }
        (folder / "promptfooconfig.json").write_text(json.dumps(config))

    def __call__(self, *flags: str) -> Usage:
        quick = ["--no-table", "--no-progress-bar", "--no-write", "-j", CONCURRENCY, "-o", "out.json"]
        environment = {
            "PROMPTFOO_CONFIG_DIR": str(self._folder / "home"),
            "PROMPTFOO_DISABLE_TELEMETRY": "1",
            "PROMPTFOO_DISABLE_UPDATE": "1",
        }
        return measure(
            [self._program, "eval", "-c", "promptfooconfig.json", *quick, *flags], self._folder, environment
        )


def compare(folder: Path, model: MockModel, seeds: Sequence[Any], program: Path | None, repeats: int) -> None:
    project = make_project(folder / "compared", model, seeds, COMPARED)
    peer = Promptfoo(program, folder / "peer", project, model) if program else None

    def recording() -> Usage:
        shutil.rmtree(project.root / "recordings", ignore_errors=True)
        return ours(project, "--record")

    cpu: dict[str, list[float]] = {}

    def contender(name: str, run: Callable[[], Usage], calls: int) -> Callable[[], float]:
        def seconds() -> float:
            before, usage = model.calls, run()
            if model.calls - before != calls:
                sys.exit(f"Expected {calls} calls to the model, and saw {model.calls - before}.")
            cpu.setdefault(name, []).append(usage.cpu_seconds)
            return usage.seconds

        return seconds

    runs = {
        "live": (lambda: ours(project, "--live"), COMPARED),
        "live, and recording": (recording, COMPARED),
        "from recordings": (lambda: ours(project), 0),
    }
    if peer:
        peer()  # Fills its cache.
        runs |= {"peer live": (lambda: peer("--no-cache"), COMPARED), "peer from recordings": (peer, 0)}
    wall = interleave({name: contender(name, *run) for name, run in runs.items()}, repeats=repeats)
    rows = []
    for clock, samples in (("wall", wall), ("CPU", {name: Samples(tuple(cpu[name][1:])) for name in cpu})):
        for name in ("live", "from recordings", "live, and recording"):
            mine, theirs = samples[name], samples.get(f"peer {name}")
            versus = [theirs.show("s"), f"{theirs.median / mine.median:.1f}x"] if theirs else ["", ""]
            rows.append([name, clock, mine.show("s"), *versus])
    table(f"{COMPARED:,} cases, whole process", ["Replies", "Clock", "Workbench", "promptfoo", "Ratio"], rows)


def scale(folder: Path, model: MockModel, seeds: Sequence[Any], largest: int) -> None:
    rows = []
    for count in (largest // 100, largest // 10, largest):
        project = make_project(folder / f"scale-{count}", model, seeds, count)
        for replies, flags in (("live, and recording", ["--record"]), ("from recordings", [])):
            usage = ours(project, *flags)
            per_case = f"{figure(usage.cpu_seconds / count * 1e6)} µs"
            rows.append(
                [f"{count:,}", replies, f"{figure(usage.seconds)} s", per_case, f"{usage.megabytes:.0f} MB"]
            )
    table("Growth, one run each", ["Cases", "Replies", "Time", "CPU a case", "Peak memory"], rows)


def against_release(
    folder: Path, model: MockModel, seeds: Sequence[Any], released: Path, count: int, repeats: int
) -> None:
    """On one project that the release made. Each replays what the other has recorded."""
    measure([released, "-m", "workbench", "new", "both"], folder)
    pythons = (released, Path(sys.executable))
    project = make_project(folder / "both", model, seeds, 10)
    for python in pythons:  # Compiles its source and the component.
        ours(project, "--live", python=python)
        ours(project, "--record", python=python)
    project = make_project(folder / "both", model, seeds, count)
    recording: dict[Path, list[Usage]] = {python: [] for python in pythons}
    replaying: dict[Path, list[Usage]] = {python: [] for python in pythons}
    for _ in range(repeats):
        for recorder, replayer in (pythons, pythons[::-1]):
            # Set aside, since ext4 is slow to make files where it has just deleted many.
            (project.root / "recordings").rename(Path(tempfile.mkdtemp(dir=folder), "recordings"))
            before = model.calls
            recording[recorder].append(ours(project, "--record", python=recorder))
            os.sync()
            replaying[replayer].append(ours(project, python=replayer))
            if model.calls - before != count:
                sys.exit(f"Expected {count} calls to the model, and saw {model.calls - before}.")
    rows = [["Recording", *compared(*recording.values())], ["Replaying", *compared(*replaying.values())]]
    table(f"{count:,} cases against the last release, whole process", ["", *COMPARISON], rows)


def isolate() -> None:
    """Start again in a new network namespace, and there bring up its loopback."""
    import fcntl

    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        if os.environ.get("BENCHMARK_ISOLATED"):
            sys.exit("The new network namespace has more than loopback, so promptfoo was not run.")
        command = [
            "unshare",
            "--map-root-user",
            "--net",
            sys.executable,
            "-m",
            "benchmarks.suites",
            *sys.argv[1:],
        ]
        os.execvpe("unshare", command, {**os.environ, "BENCHMARK_ISOLATED": "1"})
    if os.environ.get("BENCHMARK_ISOLATED"):
        set_flags, up = 0x8914, 0x1
        with socket.socket() as control:
            fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--promptfoo", type=Path, help="its executable, from `npm install promptfoo`")
    parser.add_argument("--cases", type=Path, help="tool calls to multiply; by default, the starter's")
    parser.add_argument("--largest", type=int, default=100_000, help="0 leaves the growth table out")
    parser.add_argument("--repeats", type=int, help="5, or 1 with --released; 0 leaves the comparison out")
    add_released_option(parser)
    options = parser.parse_args()
    if options.promptfoo:
        isolate()
    print(machine())
    with tempfile.TemporaryDirectory() as temporary:
        folder, model = Path(temporary), MockModel()
        cases = wb.load_cases(options.cases) if options.cases else wb.Project.create(folder / "starter").cases
        seeds = [case.to_data() for case in cases if not case.replies]
        cache_bytecode_in(folder)
        if options.released:
            against_release(folder, model, seeds, options.released, options.largest, options.repeats or 1)
            return
        if repeats := 5 if options.repeats is None else options.repeats:
            compare(folder, model, seeds, options.promptfoo and options.promptfoo.absolute(), repeats)
        if options.largest:
            scale(folder, model, seeds, options.largest)


if __name__ == "__main__":
    main()
