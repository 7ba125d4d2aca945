"""What a drill gets past the gate, and what `check` finds in the files."""

import asyncio
from typing import TYPE_CHECKING, Any

from workbench.replies.recorder import Engines
from workbench.studio.basis import Basis, Dated
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view

if TYPE_CHECKING:
    from workbench.check import CheckResult
    from workbench.drill import DrillResult


class DrillPanel(Panel):
    name = "drill"

    def open(self) -> None:
        self._drill: Dated[DrillResult] | None = None
        self._check: Dated[CheckResult] | None = None
        self._said = ""

    @view("drill")
    def state(self) -> dict[str, Any]:
        return {
            "drill": self.dated("drill", self._drill),
            "through": len(self._drill.result.through) if self._drill else 0,
            "said": self._said,
            "check": self.dated("check", self._check),
        }

    @command
    def run(self, engines: Engines) -> None:
        self._said = ""

        async def work(job: Job) -> None:
            from workbench.drill import run_drill

            compiled, basis = await self.latest.build(job)
            self._drill = Dated(await run_drill(compiled, self.project.cases, engines, job.count), basis)

        self.jobs.start("drill", work)

    @command
    def check(self) -> None:
        async def work(job: Job) -> None:
            basis = Basis.of(self.files)
            self._check = Dated(await asyncio.to_thread(self.project.check), basis)

        self.jobs.start("check", work)

    @command
    async def save(self) -> int:
        """Save what got through as cases, which fail until the gate is mended. Returns how many are new."""
        if not self._drill:
            return 0
        new, self._said = await asyncio.to_thread(self._drill.result.save_to, self.project.cases)
        return new
