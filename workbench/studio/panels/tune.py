"""Improving the prompt from the labelled cases."""

import asyncio
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from gateway.model.errors import Error
from workbench.replies.stand_in import is_stand_in
from workbench.studio.basis import Basis, Dated
from workbench.studio.jobs import PROGRESS_SECONDS, Job
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.panels.cases import CasesPanel
from workbench.studio.panels.paying import PayingPanel

if TYPE_CHECKING:
    from workbench.tune import Tuner, Tuning


class TunePanel(Panel):
    name = "tune"
    steps = MappingProxyType({"adopt": "Adopt the tuned prompt of {name}"})
    wording = MappingProxyType(
        {r"`workbench doctor` tries each connection\.": "Under Evaluator, press Test beside its connection."}
    )

    def open(self) -> None:
        self._tunings: dict[str, Dated[Tuning]] = {}
        """By evaluator."""

    @view("tune")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        models = self.files.config.connections.for_engine("llm")
        shown = {
            "evaluator": evaluator.name,
            "has_prompt": bool(evaluator.prompt),
            "reflectors": [name for name, connection in models.items() if not is_stand_in(connection)],
        }
        if not (dated := self._tunings.get(evaluator.name)):
            return shown
        tuning = dated.result
        return shown | {
            "result": {
                "html": self.html("result", tuning, in_studio=True),
                "stale": dated.basis.staleness(self.files, self.other(CasesPanel).goal),
            },
            "is_adopted": tuning.changed and evaluator.prompt == tuning.prompt,
            "can_adopt": tuning.changed and evaluator.prompt == tuning.original,
            "is_reliable": tuning.reliable,
        }

    @command
    def run(
        self,
        name: str,
        budget: str,
        unit: Literal["calls", "tokens", "money"],
        reflector: str = "",
        test: bool = True,
        goal: str | None = None,
    ) -> None:
        from workbench.tune import Budget

        self.jobs.forget("tune")
        if goal is not None:
            self.other(CasesPanel).set_goal(goal)
        try:
            limit: Any = (float if unit == "money" else int)(budget.strip().removeprefix("$"))
        except ValueError:
            example = "2.50" if unit == "money" else "400"
            raise Error(f"Budget takes a plain number, such as {example}.") from None
        options = {"budget": Budget(**{unit: limit}), "reflector": reflector or None, "test": test}
        self.jobs.start("tune", partial(self._tune, name, options))

    async def _tune(self, name: str, options: dict[str, Any], job: Job) -> None:
        from workbench.tune import Tuner

        goal = self.other(CasesPanel).goal

        async def prepare() -> tuple[Tuner, Basis, str | None]:
            compiled, basis = await self.latest.build(job, choices=goal)
            tuner = Tuner(self.project, compiled, basis.cases.values(), name, goal=goal, **options)
            return tuner, basis, tuner.notice

        tuner, basis = await self.other(PayingPanel).prepared("tune", prepare)
        self._tunings = self._tunings | {name: Dated(await _followed(tuner, job), basis)}

    @edit_command
    def adopt(self, name: str) -> None:
        if not (dated := self._tunings.get(name)):
            raise Error("There is no tuned prompt. Press Tune first.")
        dated.result.adopt()


async def _followed(tuner: "Tuner", job: Job) -> "Tuning":
    """Cancel lets the requests in flight be recorded, so that none is paid for twice."""
    job.stops_itself, running = True, asyncio.create_task(tuner.run())
    while not running.done():
        if job.stop.is_set():
            tuner.stop.set()
        job.line, job.fraction = tuner.progress, tuner.fraction
        await asyncio.wait([running], timeout=PROGRESS_SECONDS)
    return running.result()
