"""A second process that replays a share of a large suite, with the same code on the same compiled gate.

It is only a help. Whatever it does not finish, for whatever reason, the first process runs itself, and so
meets and reports any fault in the project as it would have alone.
"""

import asyncio
import copyreg
import io
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from msgspec import structs

from gateway.config import ActionPolicy, parse_policy
from gateway.snapshot import compile_evaluators
from gateway.wasm import load_component
from workbench import garbage
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies.used import UsedReplies
from workbench.suite.case_result import CaseResult
from workbench.suite.case_runner import CaseRunner, SampleResult, TimedEvaluation
from workbench.suite.cost import Meter
from workbench.suite.judging import SuiteJudge
from workbench.suite.pool import run_each

log = logging.getLogger(__name__)

FEWEST_CASES = 5000
"""A smaller suite is nearly over by the time that another process has started."""

# Not multiprocessing, which would run the user's script again, or fork a process that has threads.
_PROGRAM = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__}; {__name__}.serve()"
)


def is_worthwhile(project: CompiledProject, cases: Sequence[Case]) -> bool:
    """Rego may need an OPA, and a preview its interpreter. Those stay with one process."""
    snapshot = project.snapshot
    if snapshot.rego or any(each.component.source is not None for each in snapshot.evaluators):
        return False
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores > 1 and sum(map(SecondProcess.takes, cases)) >= FEWEST_CASES


class SecondProcess:
    """What it has used and spent is added to the runner's own."""

    def __init__(self, judge: SuiteJudge, concurrency: int) -> None:
        self._judge, self._runner, self._concurrency = judge, judge.runner, concurrency
        self._process: subprocess.Popen[bytes] | None = None
        self._starting, self._writing, self._reading = asyncio.Lock(), threading.Lock(), threading.Lock()
        self._is_ready: bool | None = None

    @staticmethod
    def takes(case: Case) -> bool:
        """The others come to have a redactor of their own, which stays in its process."""
        return not (
            case.steps or case.original or case.secrets or case.result or case.situation.earlier_calls
        )

    async def ready(self) -> bool:
        """Starts it, the first time."""
        async with self._starting:
            if self._is_ready is None:
                self._is_ready = await self._start()
        return self._is_ready

    async def _start(self) -> bool:
        project = self._runner.project
        evaluators = project.snapshot.evaluators
        bare = replace(project, actions={}, snapshot=replace(project.snapshot, evaluators=()))
        parts = [(each.definition, each.component.wasm) for each in evaluators]
        try:
            opening = pickle.dumps(sys.path) + _framed((bare, parts, self._judge.repeats, self._concurrency))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except (OSError, TypeError, AttributeError, pickle.PicklingError) as error:
            log.debug("The suite runs in one process: %r", error)
            return False
        return await self._ask(opening) is not None

    async def run(self, cases: Sequence[Case]) -> list[CaseResult] | None:
        """None if it has failed."""
        if (answer := await self._ask(_framed((cases, self._judge.limit)))) is None:
            self._is_ready = False
            return None
        rows, used, cost = answer
        self._runner.recorder.used.update(used)
        self._runner.meter.add(cost)
        redactor, results = self._runner.project.redactor, []
        for case, (fields, evaluation) in zip(cases, rows, strict=True):
            result = evaluation and SampleResult(TimedEvaluation(evaluation, 0.0, redactor), case)
            results.append(CaseResult(case, *fields, redactor, result))  # type: ignore[call-arg]
        return results

    async def _ask(self, message: bytes) -> Any:
        try:
            return pickle.loads(await asyncio.to_thread(self._exchange, message))
        except Exception as error:  # Whatever prints when Python starts can put anything in the pipe.
            log.debug("The suite goes on in one process: %r", error)
            return None

    def _exchange(self, message: bytes) -> bytes:
        """A second message is written while the first is being answered, so that the process never waits."""
        process = self._process
        assert process and process.stdin and process.stdout
        with self._writing:
            process.stdin.write(message)
            process.stdin.flush()
            self._reading.acquire()
        try:
            return _read_frame(process.stdout)
        finally:
            self._reading.release()

    def close(self) -> None:
        if process := self._process:
            process.kill()
            with suppress(OSError), process:  # Closes its pipes, and waits for it.
                pass


def _framed(value: object) -> bytes:
    pickler = pickle.Pickler(content := io.BytesIO())
    # A policy that has been used holds its compiled index.
    pickler.dispatch_table = copyreg.dispatch_table | {ActionPolicy: lambda it: (parse_policy, (it.dump(),))}
    pickler.dump(value)
    return content.tell().to_bytes(8) + content.getvalue()


def _read_frame(pipe: IO[bytes]) -> bytes:
    """Empty at the pipe's end."""
    return pipe.read(int.from_bytes(pipe.read(8)))


def serve() -> None:
    """The second process. It ends with its input, and so with the first process, even if that is killed."""
    asyncio.run(_serve(sys.stdin.buffer, sys.stdout.buffer))


async def _serve(asked: IO[bytes], answers: IO[bytes]) -> None:
    bare, parts, repeats, concurrency = pickle.loads(_read_frame(asked))
    components = {definition.processor.path: load_component(wasm) for definition, wasm in parts}
    evaluators = compile_evaluators(
        [definition for definition, _ in parts],
        bare.snapshot.connections,
        bare.settings,
        components.__getitem__,
    )
    runner = CaseRunner(replace(bare, snapshot=replace(bare.snapshot, evaluators=evaluators)))
    judge, answer = SuiteJudge(runner, repeats), _framed(True)
    garbage.resume()
    while True:
        answers.write(answer)
        answers.flush()
        if not (message := _read_frame(asked)):
            return
        runner.recorder.used, runner.meter = UsedReplies(), Meter()
        cases, limit = pickle.loads(message)
        judge.limit.catch_up_with(limit)
        results = await run_each(cases, judge.result_of, concurrency)
        answer = _framed((list(map(_row, results)), runner.recorder.used, runner.meter.cost))


def _row(result: CaseResult) -> tuple[Any, ...]:
    """Without its case and its redactor, which the first process has."""
    _, *fields, _, kept = structs.astuple(result)
    return fields, kept and kept.judged
