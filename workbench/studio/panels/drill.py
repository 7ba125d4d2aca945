"""What a drill gets past the gate, and what `check` finds in the files."""

from typing import TYPE_CHECKING, Any

from workbench.replies.recorder import Engines
from workbench.studio.jobs import Job
from workbench.studio.latest_results import Dated
from workbench.studio.panels.base import Panel, command

if TYPE_CHECKING:
    from workbench.check import CheckResult
    from workbench.drill import DrillResult


class DrillPanel(Panel):
    name = "drill"

    def open(self) -> None:
        self._drill: Dated[DrillResult] | None = None
        self._check: Dated[CheckResult] | None = None
        self._said = ""

    def view(self) -> dict[str, Any]:
        return {
            "drill": self.dated("drill", self._drill),
            "through": len(self._drill.result.through) if self._drill else 0,
            "said": self._said,
            "check": self.dated("check", self._check),
        }

    @command
    def run(self, engines: Engines) -> None:
        self._said = ""

        def work(job: Job) -> None:
            from workbench.drill import run_drill

            compiled, files = self.latest.build(job)
            self._drill = Dated(job.wait(run_drill(compiled, self.project.cases, engines, job.count)), files)

        self.jobs.start("drill", work)

    @command
    def check(self) -> None:
        def work(job: Job) -> None:
            files = self.latest.files
            self._check = Dated(self.project.check(), files)

        self.jobs.start("check", work)

    @command
    def save(self) -> int:
        """Save what got through as cases, which fail until the gate is mended. Returns how many are new."""
        new, self._said = self._drill.result.save_to(self.project.cases) if self._drill else (0, "")
        return new
