"""The local judge on the starter's suite: `python -m benchmarks.local_judge`. Run it on a quiet machine.

It starts from an empty cache, and times Ollama and then conda-forge's llama.cpp on the same file, with the
same number of threads. It downloads 5 GB, and llama.cpp takes minutes, which `--cases` shortens.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

import workbench as wb
from workbench.launch.local_model import DEFAULT_MODEL
from workbench.launch.local_model.threads import default_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--threads", type=int, help="By default, as many as the product would choose.")
    parser.add_argument("--cases", type=int, help="Compare on only the first cases. 0 leaves llama.cpp out.")
    given = parser.parse_args()
    if found := shutil.which("ollama") or shutil.which("llama-server"):
        sys.exit(f"Take {found} off PATH, or it is measured in place of conda-forge's build.")
    threads = given.threads or default_threads()

    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_CACHE"] = str(Path(folder, "cache"))
        # llama.cpp reads a prompt with MKL, which has threads of its own.
        os.environ["MKL_NUM_THREADS"] = str(threads)
        for cache in ("An empty", "A warm"):
            started = time.monotonic()
            wb.local_model(given.model, threads=threads).close()
            print(f"{cache} cache: ready in {time.monotonic() - started:.0f} s.", flush=True)

        fast, passed = _suite(Path(folder), given.model, "ollama", threads, None)
        if given.cases != 0:
            slow, _ = _suite(Path(folder), given.model, "llama.cpp", threads, given.cases)
            for index, measure in enumerate(("the clock", "CPU time")):
                ours, theirs = (sum(case[index] for case in run[: len(slow)]) for run in (fast, slow))
                print(
                    f"By {measure}: {ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f} times as fast."
                )
    if not passed:
        sys.exit("The suite failed on Ollama.")


def _suite(
    folder: Path, name: str, server: str, threads: int, count: int | None
) -> tuple[list[tuple[float, float]], bool]:
    """Each case's seconds by the clock and of the server's CPU time, and whether all passed."""
    project = wb.Project.create(folder / server, "safety-gate")
    project.test()  # This compiles the action.
    times, passed = [], True
    with wb.local_model(name, server=server, threads=threads) as model:
        project.evaluators["safety-gate"].connection = project.connect(**model.connection)
        print(f"{server}, threads: {threads}, load: {psutil.getloadavg()[0]:.1f}", flush=True)
        for case in list(project.cases)[:count]:
            started, used = time.monotonic(), _cpu_seconds()
            results = project.test([case], engines="record")
            times.append((time.monotonic() - started, _cpu_seconds() - used))
            passed &= results.ok
            clock, cpu = times[-1]
            outcome = "passed" if results.ok else "FAILED"
            print(f"  {case.name:26} {outcome} {clock:7.1f} s {cpu:7.1f} s of CPU", flush=True)
    return times, passed


def _cpu_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


if __name__ == "__main__":
    main()
