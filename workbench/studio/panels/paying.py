"""A job waits here, before it asks a paid model, until the person has seen how much it will ask."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from workbench.compiled import CompiledProject
from workbench.replies.recorder import Engines
from workbench.studio.basis import Basis
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, side_command, view
from workbench.suite import forecast

T = TypeVar("T")


class _Question(NamedTuple):
    notice: str
    agreed: asyncio.Event


class PayingPanel(Panel):
    name = "paying"

    def open(self) -> None:
        self._questions: dict[str, _Question] = {}

    @view("paying")
    def state(self) -> dict[str, str]:
        """By job."""
        return {job: each.notice for job, each in self._questions.items()}

    @side_command
    def agree(self, job: str, notice: str) -> None:
        if (question := self._questions.get(job)) and question.notice == notice:
            question.agreed.set()

    async def prepared(
        self, name: str, prepare: Callable[[], Awaitable[tuple[T, Basis, str | None]]]
    ) -> tuple[T, Basis]:
        """`prepare` gives the work, its basis and a notice. It is asked again if an edit overtakes those."""
        agreed = None
        while True:
            work, basis, notice = await prepare()
            if not notice or notice == agreed:
                return work, basis
            await self._ask(name, agreed := notice)
            self.disk.look_again()
            if not basis.staleness(self.files, basis.choices):
                return work, basis

    async def _ask(self, name: str, notice: str) -> None:
        question = _Question(notice, asyncio.Event())
        self._questions = self._questions | {name: question}
        try:
            await question.agreed.wait()
        finally:
            self._questions = {job: each for job, each in self._questions.items() if job != name}


async def notice_of(
    job: Job, work: forecast.Runnable, engines: Engines, *projects: CompiledProject
) -> str | None:
    found = await forecast_of(job, work, engines, *projects)
    return str(found) if found else None


async def forecast_of(
    job: Job, work: forecast.Runnable, engines: Engines, *projects: CompiledProject
) -> forecast.Forecast:
    """Counting replays the whole run, so it is left out where nothing can cost money."""
    used = (
        each.definition.connection(project.snapshot.connections)
        for project in projects
        for each in project.snapshot.evaluators
    )
    if not any(connection and forecast.is_paid(connection) for connection in used):
        return forecast.Forecast()
    job.report("Counting the paid requests")
    found = await forecast.forecast(work, engines)
    job.report("")
    return found
