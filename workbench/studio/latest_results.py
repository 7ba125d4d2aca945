"""The latest result of each case, and the previews that follow an edit.

A preview replays: it uses scripted and recorded replies and the stand-in, and never asks a model.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from gateway.model.decision import Outcome
from workbench.api import Project
from workbench.build import BuildError
from workbench.build.preview import preview_component, was_previewed
from workbench.cases import Case
from workbench.compiled import CompiledProject, compile_project
from workbench.project.actions import Action
from workbench.replies.recorder import Engines
from workbench.studio.basis import Basis, Dated
from workbench.studio.files import ActionState, Files
from workbench.studio.jobs import PROGRESS_SECONDS, Job, Jobs
from workbench.studio.previews import Preview, preview
from workbench.studio.tracking import Tracked
from workbench.suite import CaseResult, SuiteResult, run_suite

T = TypeVar("T")

WATCHED = 7
"""How many cases are listed beside the editors."""

_MOST_RELABELLED = 500
_HEAD_START_SECONDS = 0.05
"""The chosen case reaches the screen before the others take the processor."""


class LatestResults(Tracked):
    def __init__(self, project: Project, files: Files, jobs: Jobs) -> None:
        self.cases: Mapping[str, Case] = {}
        """The last that could be read."""
        self.request: Case | None = None
        """The call in the Request form, which is not one of `cases`."""
        self.chosen: str | None = None
        """A case's name, or None for the request."""
        self.watched: list[str] = []
        self.waiting: dict[str | None, Action] = {}
        """For each case that the last preview could not finish, the action that could not run."""
        self._project, self._files, self._jobs = project, files, jobs
        self._results: dict[str | None, Dated[CaseResult]] = {}
        self._changes = 0
        """Grows whenever `_results` changes, which is too large to copy."""
        self._build_errors: dict[ActionState, BuildError] = {}
        self._outdated = asyncio.Event()
        """Set when the files move on from those that a preview is running."""
        self.is_due = False
        """Whether the chosen case's preview is a moment away, so that the views had better wait for it."""
        self._ahead: Awaitable[object] | None = None
        self._has_read = False
        self._relabelled: list[str] = []
        self._recordings: object = None
        self._tried: tuple[object, dict[str | None, Case]] | None = None

    @property
    def results(self) -> Mapping[str | None, Dated[CaseResult]]:
        _ = self._changes
        return self._results

    def case(self, name: str | None) -> Case | None:
        return self.request if name is None else self.cases.get(name)

    def is_current(self, name: str | None) -> bool:
        if not (judged := self.results.get(name)):
            return False
        return not judged.basis.staleness(self._files, self.request if name is None else None)

    @property
    def visible(self) -> list[str | None]:
        """The watched cases, and the chosen one."""
        if self.chosen in self.watched or not self.case(self.chosen):
            return list(self.watched)
        return [self.chosen, *self.watched]

    def build_error(self, state: ActionState) -> BuildError | None:
        """An earlier text's error stands in while a preview looks for the new one, so that none flickers."""
        errors = self._build_errors
        if state in errors or not self._jobs.busy("preview"):
            return errors.get(state)
        return next((error for earlier, error in errors.items() if earlier.source == state.source), None)

    def watch(self, names: Sequence[str], *, fill: bool = False) -> None:
        spare = islice(self.cases, WATCHED) if fill else ()
        self.watched = list(dict.fromkeys([*names, *spare]))[:WATCHED]

    # Following the files

    def follow(self) -> None:
        """Start a preview of whatever is on show and out of date."""
        self.read_cases()
        if (recordings := self._files.recordings) != self._recordings:
            self._recordings, self._tried = recordings, None
            for name, judged in list(self._results.items()):
                if any(each.outcome is Outcome.UNDETERMINED for each in judged.result.calls):
                    self._results[name] = Dated(judged.result, Basis("", {}, False))
                    self._changes += 1
        self._start_preview()

    def read_cases(self) -> None:
        if (cases := self._files.cases) is self.cases:
            return
        if not self._has_read and cases:
            self.chosen = next((name for name, case in cases.items() if case.wants_block), next(iter(cases)))
        before, self.cases, self._has_read, relabelled = self.cases, cases, True, []
        for name in before.keys() & self._results.keys():
            if name not in cases:
                del self._results[name]
            elif (
                cases[name] is not before[name] and self._results[name].basis.revision == self._files.revision
            ):
                relabelled += [] if self.is_current(name) else [name]
        self._relabelled = [*self._relabelled, *relabelled][:_MOST_RELABELLED]
        self.watch([name for name in self.watched if name in cases], fill=True)
        if self.chosen not in cases and self.chosen is not None:
            self.chosen = next(iter(self.watched), None)

    def _start_preview(self) -> None:
        files, tried = (self._files.revision, self._files.used_actions), self._tried
        if self._jobs.busy("preview"):
            if not tried or tried[0] != files:
                self._outdated.set()
            return
        names = [name for name in dict.fromkeys([self.chosen, *self.visible]) if self._lacks_trace(name)]
        cases = {name: case for name in (*names, *self._relabelled) if (case := self.case(name))}
        # A preview that failed is not tried again until something changes.
        if (files, cases) != tried and (cases or not tried or files != tried[0]):
            self._tried, self._relabelled = (files, cases), []
            self._outdated.clear()
            self.is_due = self.chosen in cases
            self._jobs.start("preview", lambda job: self._preview(job, cases), writes=False)

    def _lacks_trace(self, name: str | None) -> bool:
        return not self.is_current(name) or self._results[name].result.result is None

    # Running

    async def prepare_ahead(self, action: str, text: str) -> None:
        """Have the bundler, which is another process, work on an action's new text while that is saved."""
        known = self._project.actions.get(action)
        if (source := known and self._files.source_of(known)) and was_previewed(source):
            self._ahead = asyncio.gather(preview_component(source, text), return_exceptions=True)
            await asyncio.sleep(0)

    async def _preview(self, job: Job, cases: dict[str | None, Case]) -> None:
        others = dict(cases)
        chosen = others.pop(self.chosen, None)
        try:
            revision, unbuilt = self._files.revision, [it for it in self._files.used_actions if it.unbuilt]
            if self._ahead:
                await asyncio.shield(self._ahead)
            made = await preview(self._project, unbuilt, job.report)
            errors = {each: made.unable.get(each.action) or self._build_errors.get(each) for each in unbuilt}
            self._build_errors = {each: error for each, error in errors.items() if error}
            if (is_still := self._is_still(revision)) and chosen:
                await self._replay(made, [chosen], revision)
        finally:
            self.is_due = False
        if chosen and others:  # The next keystroke cuts this short, and its preview takes over.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._outdated.wait(), _HEAD_START_SECONDS)
        if is_still and self._files.revision == revision:
            await self._replay(made, others.values(), revision)
        else:
            self._tried = None

    async def _replay(self, made: Preview, cases: Iterable[Case], revision: str) -> None:
        results: list[CaseResult] = []
        try:
            await run_suite(made.compiled, cases, "replay", on_result=results.append)
        finally:
            waits = {_name_of(each.case): made.waits_for(each) for each in results}
            self.waiting = {name: action for name, action in (self.waiting | waits).items() if action}
            # A run of the same files may have asked the engine, and knows more than a replay.
            wanted = {name for name, action in waits.items() if not action and self._lacks_trace(name)}
            self._keep([each for each in results if _name_of(each.case) in wanted], revision)

    def _is_still(self, revision: str) -> bool:
        """What was compiled while a file changed belongs to neither revision."""
        self._files.disk.look_again()
        return self._files.revision == revision

    async def building(self, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work`, and keep its build error for the editor."""
        before = self._files.used_actions
        try:
            return await work()
        except BuildError as error:
            self._build_errors = self._build_errors | {
                each: error for each in before if each.source == error.source
            }
            raise

    async def build(
        self, job: Job, names: Iterable[str] | None = None, choices: object = None
    ) -> tuple[CompiledProject, Basis]:
        """Build what the evaluators name. The basis holds the cases to run: all, or the named ones."""
        while True:
            revision = self._files.revision
            compiled = await self.building(lambda: compile_project(self._project, progress=job.report))
            if self._is_still(revision):
                return compiled, Basis.of(self._files, names, choices)

    async def run(self, job: Job, names: Sequence[str | None] | None, engines: Engines) -> Dated[SuiteResult]:
        """`project.test`, with the results shown as they come. Cancelling keeps those that have come."""
        compiled, basis = await self.build(job, None if names is None else [name for name in names if name])
        request = [self.request] if self.request and None in (names or ()) else []
        cases, waiting, done = [*request, *basis.cases.values()], list[CaseResult](), 0

        def show() -> None:
            self._keep(waiting, basis.revision)
            waiting.clear()

        def keep(result: CaseResult) -> None:
            nonlocal done
            if not waiting:  # The grid is sent whole, so not for each result.
                asyncio.get_running_loop().call_later(PROGRESS_SECONDS, show)
            waiting.append(result)
            job.count(done := done + 1, len(cases))

        job.count(0, len(cases))
        job.stops_itself = True
        try:
            return Dated(await run_suite(compiled, cases, engines, on_result=keep, stop=job.stop), basis)
        finally:
            job.stops_itself = False
            show()

    def _keep(self, results: Iterable[CaseResult], revision: str) -> None:
        for result in results:
            name, case = _name_of(result.case), result.case
            if (now := self.case(name)) is not case and now != case:
                continue  # It was edited while it ran.
            basis = Basis(revision, {name: case}, False) if name else Basis(revision, {}, False, case)
            self._results[name] = Dated(result, basis)
            self._changes += 1


def _name_of(case: Case) -> str | None:
    return case.name if case.file else None
