"""What a drill gets past the gate, and what `check` finds in the files."""

from typing import TYPE_CHECKING, Any

from workbench.replies.recorder import Engines
from workbench.studio.jobs import Job
from workbench.studio.latest_results import FileVersions
from workbench.studio.panels.base import Panel, command

if TYPE_CHECKING:
    from workbench.check import CheckResult
    from workbench.drill import DrillResult


class DrillPanel(Panel):
    name = "drill"

    def open(self) -> None:
        self._drill: DrillResult | None = None
        self._check: CheckResult | None = None
        self._drilled: FileVersions | None = None
        self._checked: FileVersions | None = None

    def view(self) -> dict[str, Any]:
        return {
            "drill": self.html("drill", self._drill),
            "through": 0 if self._drill is None else len(self._drill.through),
            "check": self.html("check", self._check),
            "drill_current": self._drilled == self.latest.files,
            "check_current": self._checked == self.latest.files,
        }

    @command
    def run(self, engines: Engines) -> None:
        def work(job: Job) -> None:
            from workbench.drill import run_drill

            compiled, files = self.latest.build(job)
            self._drill = job.wait(run_drill(compiled, self.project.cases, engines, job.count))
            self._drilled = files

        self.jobs.start("drill", work)

    @command
    def check(self) -> None:
        def work(job: Job) -> None:
            files = self.latest.files
            self._check, self._checked = self.project.check(), files

        self.jobs.start("check", work)

    @command
    def save(self) -> int:
        """Save what got through as cases, which fail until the gate is mended."""
        return 0 if self._drill is None else len(self.project.cases.add(self._drill.cases()))
