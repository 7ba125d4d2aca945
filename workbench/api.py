"""The one Python API. Widgets, magics and the command line are views of it.

Each method imports what it needs, so that a script pays only for what it calls.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gateway.model.errors import Error, InvalidInput
from workbench import garbage
from workbench.display import Shown
from workbench.project.files import ProjectFiles, made_once
from workbench.suite.defaults import CONCURRENCY, DEFAULT_GOAL

if TYPE_CHECKING:
    from gateway.config.settings import Target
    from gateway.model.decision import Decision
    from workbench.build import Build
    from workbench.build.progress import Progress
    from workbench.calls import Call
    from workbench.cases import Case, Cases
    from workbench.cases.collection import Source
    from workbench.cases.folder import CaseFolder
    from workbench.check import CheckResult
    from workbench.compiled import CompiledProject
    from workbench.drill import DrillResult
    from workbench.export import Export
    from workbench.launch.handle import Gateway
    from workbench.propose import Proposal
    from workbench.replies.recorder import Engines
    from workbench.result import Result
    from workbench.suite import CaseResult, Comparison, Diff, SuiteResult
    from workbench.suite.forecast import Forecast
    from workbench.suite.jobs import Job
    from workbench.suite.prompt_history import PromptHistory
    from workbench.tune import Tuning
    from workbench.variants import Choices

T = TypeVar("T")


class Project(Shown, ProjectFiles):
    """A folder that holds a `wanaku.yaml`. Opening it changes nothing in it."""

    __slots__ = ()
    template = "project"

    @property
    @made_once
    def cases(self) -> CaseFolder:
        from workbench.cases.folder import CaseFolder

        return CaseFolder(self, self._replayed)

    def discover(self, url: str | None = None) -> list[dict[str, Any]]:
        """The tools that the project's servers, or the one at `url`, list now. They suit `catalog`.

        It prints how they differ from those in `tools.json`.
        """
        from workbench.project.catalog import describe_renewal
        from workbench.project.discovery import discover_tools

        listing = _wait(discover_tools(self.root, self.config, self.settings, url))
        for lines in describe_renewal(self.root, listing):
            print(lines)
        return listing

    # Building

    def build(self, progress: Progress | None = None) -> list[Build]:
        """Build each action that is stale, and supply the bundled ones that `wanaku.yaml` names."""
        own = [action for action in self.actions.values() if action.folder]
        named = [action for action in self.actions.named_in(self.config).values() if not action.folder]
        return [built for action in own + named if (built := action.build(progress))]

    # Running

    def run(
        self,
        call: Call | Case,
        *,
        reply: Any = None,
        replies: Sequence[Any] | None = None,
        engines: Engines = "live",
        target: Target | None = None,
    ) -> Any:
        """Judge one call with the built actions, for a `Result`, or play a scenario, for a `ScenarioResult`.

        `reply` scripts the engine's answer. Nothing is sent to an upstream.
        `target="wanaku"` builds the prompt as stock Wanaku does.
        """
        return _wait(self._run(_scripted(call, reply, replies), engines, target=target))

    def preview(
        self,
        call: Call | Case,
        *,
        reply: Any = None,
        replies: Sequence[Any] | None = None,
        engines: Engines = "replay",
        target: Target | None = None,
        sources: Mapping[str, str] | None = None,
    ) -> Any:
        """`run` on unbuilt source, or on the unsaved `sources` given by action name. It calls no model."""
        scripted = _scripted(call, reply, replies)
        return _wait(self._run(scripted, engines, target=target, previews=sources or {}))

    async def _run(self, sample: Call | Case, engines: Engines, **compiling: Any) -> Result | CaseResult:
        with garbage.loading():
            from workbench.calls import Call
            from workbench.compiled import compile_project
            from workbench.suite.case_runner import CaseRunner

        compiled = await compile_project(self, **compiling)
        if isinstance(sample, Call):
            return await CaseRunner(compiled, engines, one_call=True).run(sample)
        from workbench.suite.running import run_suite

        return (await run_suite(compiled, [sample], engines))[0]

    def _replayed(self, calls: Sequence[Call]) -> list[Decision]:
        from workbench.suite.case_runner import CaseRunner
        from workbench.suite.pool import run_each

        runner = CaseRunner(self._compiled())
        return [each.evaluation.enforced for each in _wait(run_each(calls, runner.evaluate))]

    # Proving

    def test(
        self,
        cases: Source | None = None,
        *,
        engines: Engines = "replay",
        repeats: int = 1,
        concurrency: int = CONCURRENCY,
        target: Target | None = None,
        goal: str = DEFAULT_GOAL,
    ) -> SuiteResult:
        """Run the project's cases, or the given ones. An interrupt returns the results so far.

        `replay` calls no engine, `record` asks for what has no recording yet, and `live` asks for everything.
        `goal` chooses the threshold, if the judge gives a score.
        """
        from workbench.suite.prompt_store import add_scored

        job = self._test(cases, repeats=repeats, concurrency=concurrency, target=target, goal=goal)
        results = job.follow(engines)
        results.project_cases = self.cases
        add_scored(results, "test")
        return results

    def _test(
        self, cases: Source | None = None, *, target: Target | None = None, **options: Any
    ) -> Job[SuiteResult]:
        from workbench.suite.jobs import Job
        from workbench.suite.running import run_suite

        chosen, compiled = self._chosen(cases), self._compiled(target)
        return Job(partial(run_suite, compiled, chosen, **options), len(chosen))

    def compare(
        self,
        evaluator: str | None = None,
        *,
        prompts: Choices = (),
        connections: Choices = (),
        actions: Choices = (),
        cases: Source | None = None,
        engines: Engines = "record",
        **options: Any,
    ) -> Comparison:
        """Test every combination on one evaluator, without changing a file but for new recordings.

        Each of the three is a list, or a dict by label. The options are `repeats`, `concurrency` and `goal`.
        """
        from workbench.suite.prompt_store import add_scored

        variants = {"prompts": prompts, "connections": connections, "actions": actions}
        comparison = self._compare(evaluator, cases=cases, **variants, **options).follow(engines)
        for label, results in comparison.items():
            add_scored(results, "compare", evaluator=evaluator, label=label)
        return comparison

    def _compare(
        self, evaluator: str | None = None, *, cases: Source | None = None, **options: Any
    ) -> Job[Comparison]:
        from workbench.suite.comparison import run_comparison
        from workbench.suite.jobs import Job
        from workbench.variants import compile_variants

        chosen = self._chosen(cases)
        choices = [options.pop(key, ()) for key in ("prompts", "connections", "actions")]
        compiled = _wait(compile_variants(self, evaluator, *choices))
        return Job(partial(run_comparison, compiled, chosen, **options), len(chosen) * len(compiled))

    def diff(
        self,
        gateway: Gateway | str,
        cases: Source | None = None,
        *,
        engines: Engines = "record",
        token: str | None = None,
        **options: Any,
    ) -> Diff:
        """What deploying the files would change on a running gateway, given by its handle or management URL.

        `cases` may be captured traffic, such as `gateway.traffic`. No call reaches the gateway's upstreams.
        """
        return self._diff(gateway, cases, token=token, **options).follow(engines)

    def _diff(
        self,
        gateway: Gateway | str,
        cases: Source | None = None,
        token: str | None = None,
        **options: Any,
    ) -> Job[Diff]:
        from workbench.launch.deployed import diff_with_gateway
        from workbench.suite.jobs import Job

        chosen, compiled = self._chosen(cases), self._compiled()
        return Job(partial(diff_with_gateway, compiled, gateway, token, chosen, **options), 2 * len(chosen))

    def drill(
        self,
        cases: Source | None = None,
        *,
        engines: Engines = "replay",
        progress: Callable[[int, int], None] | None = None,
        injections: int | None = None,
        target: Target | None = None,
    ) -> DrillResult:
        """Try faults, disguises of blocked cases and injections into scenarios, to see what gets through.

        `injections` is the most pairs of a result and an attack to try.
        """
        job = self._drill(cases, injections=injections, target=target)
        return _wait(job.start(engines, progress=progress))

    def _drill(
        self, cases: Source | None = None, *, injections: int | None = None, target: Target | None = None
    ) -> Job[DrillResult]:
        from workbench.drill import run_drill
        from workbench.suite.jobs import Job

        compiled = self._compiled(target)
        return Job(partial(run_drill, compiled, self._chosen(cases), injections=injections))

    def forecast(
        self, run: str = "test", /, *args: Any, engines: Engines = "record", **keys: Any
    ) -> Forecast:
        """How many requests `test`, `compare`, `diff` or `drill` would send to paid models. It sends none.

        The other arguments are that method's.
        """
        from workbench.suite.forecast import forecast

        jobs: dict[str, Callable[..., Job[Any]]] = {
            "test": self._test,
            "compare": self._compare,
            "diff": self._diff,
            "drill": self._drill,
        }
        if not (isinstance(run, str) and run in jobs):
            raise Error(
                f"Name the run first, as in project.forecast('test'). It is one of {', '.join(jobs)}."
            )
        return _wait(forecast(jobs[run](*args, **keys).run, engines))

    def prompt_history(self, evaluator: str | None = None) -> PromptHistory:
        """Each version of an evaluator's prompt that was scored here, to compare or restore."""
        from workbench.suite.prompt_history import PromptHistory

        return PromptHistory.of(self, evaluator, self.cases)

    def check(self, cases: Source | None = None) -> CheckResult:
        """Find mistakes and gaps in the files. It builds nothing and calls no model."""
        from workbench.cases import load_cases
        from workbench.check import CheckResult, from_problems, run_check
        from workbench.compiled import compile_unbuilt

        chosen = self.cases if cases is None else load_cases(cases)
        try:
            compiled = _wait(compile_unbuilt(self))
        except InvalidInput as error:
            return CheckResult(from_problems(error.problems), self.root)
        return _wait(run_check(compiled, chosen))

    def propose_rules(self, traffic: Source | None = None) -> Proposal:
        """Draft least-privilege rules from traffic, audit events or scenarios, or from the project's cases.

        It asks no model, and changes no file until you call `apply()` on the result.
        """
        from workbench.propose import propose_rules

        cases = self._chosen(None)
        return _wait(propose_rules(self, cases if traffic is None else traffic, cases))

    def tune(
        self,
        evaluator: str | None = None,
        cases: Source | None = None,
        *,
        calls: int | None = None,
        tokens: int | None = None,
        money: float | None = None,
        **options: Any,
    ) -> Tuning:
        """Improve a prompt from labelled cases, within a budget, and measure the gain on unseen ones.

        The options are `goal`, `reflector`, `seed`, `test`, `engines` and `concurrency`. After an
        interrupt, running it again resumes. The prompt stays until you call `adopt()` on the result.
        """
        from workbench.tune import Budget, Tuner

        chosen, compiled = self._chosen(cases), self._compiled()
        return Tuner(
            self, compiled, chosen, evaluator, budget=Budget(calls, tokens, money), **options
        ).follow()

    def prune(self, *keep: SuiteResult | DrillResult) -> list[Path]:
        """Delete the recordings that no target, repeat or drill of the project's cases uses, and say which.

        What the given runs used is kept too.
        """
        from workbench.pruning import prune

        return _wait(prune(self, self._chosen(None), {path for run in keep for path in run.recordings}))

    def _compiled(self, target: Target | None = None) -> CompiledProject:
        from workbench.compiled import compile_project

        return _wait(compile_project(self, target=target))

    def _chosen(self, cases: Source | None) -> Cases:
        from workbench.cases import load_cases

        return load_cases(self.cases if cases is None else cases, self.cases.importing(keep_secrets=True))

    # Shipping

    def serve(self, **options: Any) -> Gateway:
        """Launch the full gateway in a child process, in place of this project's last launch."""
        from workbench.launch.launcher import serve

        return serve(self, **options)

    def attach(self, name: str, server: str, **options: Any) -> None:
        """Add a server to `workbench.toml` by URL or command, with any `namespace` or `token_variable`."""
        from workbench.launch.settings_edits import attach

        attach(self, name, server, **options)

    def detach(self, name: str) -> None:
        from workbench.launch.settings_edits import detach

        detach(self, name)

    def add_caller(self, name: str, key_variable: str, **options: Any) -> None:
        """Declare a caller in `workbench.toml`, with any `roles` and `namespaces`."""
        from workbench.launch.settings_edits import add_caller

        add_caller(self, name, key_variable, **options)

    def remove_caller(self, name: str) -> None:
        from workbench.launch.settings_edits import remove_caller

        remove_caller(self, name)

    def export(self, folder: str | os.PathLike[str], *, target: Target = "workbench") -> Export:
        """Write what a deployment needs into a folder, for this gateway or for Wanaku."""
        from workbench.export import export

        return _wait(export(self, self.cases, folder, target))


def _wait(work: Coroutine[Any, Any, T]) -> T:
    from workbench import bridge

    return bridge.wait(work)


def _scripted(call: Call | Case, reply: Any, replies: Sequence[Any] | None) -> Call | Case:
    """Only a scenario stays a case."""
    from workbench.calls import Call

    if isinstance(call, Call):
        return call.scripted(reply, replies)
    from workbench.cases import Case

    if not isinstance(call, Case):
        raise Error("Expected a sample request, such as wb.call('restart-database', {'target': 'prod'}).")
    if call.steps:
        return call.replace(call=call.stored_call.scripted(reply, replies))
    return call.call.scripted(reply, replies)
