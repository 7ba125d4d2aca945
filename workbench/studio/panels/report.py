"""The page for a reviewer: all the cases, a check of the files, and the drill if it is current."""

import asyncio
import time
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from gateway.model.errors import Error
from workbench.cases import Cases
from workbench.studio.basis import Dated
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view
from workbench.studio.panels.cases import CasesPanel
from workbench.studio.panels.drill import DrillPanel
from workbench.studio.tracking import reading

FOLDER = "reports"


class ReportPanel(Panel):
    name = "report"

    def open(self) -> None:
        self._written: Dated[tuple[Path, str]] | None = None
        """The file, and what is in it."""

    def watched(self) -> list[Path]:
        return [self.files.root / FOLDER]

    @reading
    def _exists(self, path: Path) -> bool:
        return path.exists()

    @view("report")
    def state(self) -> dict[str, Any]:
        shown: dict[str, Any] = {"has_drill": self.other(DrillPanel).current is not None}
        if (written := self._written) and self._exists(written.result[0]):
            path, holds = written.result
            shown |= {
                "file": path.relative_to(self.files.root).as_posix(),
                "holds": holds,
                "stale": written.basis.staleness(self.files),
            }
        return shown

    @command
    def write(self) -> None:
        if not self.files.cases:
            raise Error("There are no cases to report on. Save some under Request.")
        self.jobs.start("report", self._write)

    async def _write(self, job: Job) -> str | None:
        """It asks no engine."""
        cases, drills = self.other(CasesPanel), self.other(DrillPanel)
        suite = cases.suite
        if not (suite and suite.basis.of_all_cases) or suite.result.interrupted or self._is_stale(suite):
            suite = await cases.scored(job, None, "replay")
            if suite.result.interrupted:
                return "Cancelled."
        check, drill = await drills.checked(), drills.current
        if self._is_stale(suite):
            raise Error("The project was edited meanwhile, so no report was written. Press Write the report.")
        suite.result.project_cases = Cases(suite.basis.cases.values())
        path = await asyncio.to_thread(
            partial(suite.result.report, self._new_path(), check=check, drill=drill)
        )
        holds = f"{suite.result.summary}. It has {'no' if drill is None else 'the'} drill."
        self._written = Dated((path, holds), suite.basis)
        return None

    def _is_stale(self, suite: Dated[Any]) -> bool:
        self.disk.look_again()
        return bool(suite.basis.staleness(self.files))

    def _new_path(self) -> Path:
        """An earlier report may be the one that somebody signed."""
        stem = time.strftime("%Y-%m-%d-%H%M")
        paths = (self.files.root / FOLDER / f"{stem}{f'-{n}' if n > 1 else ''}.html" for n in count(1))
        return next(path for path in paths if not path.exists())
