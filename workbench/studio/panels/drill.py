"""What a drill gets past the gate, and what `check` finds in the files."""

import asyncio
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from gateway.model.errors import Error
from workbench.build.hashing import file_hash
from workbench.drill import DrillResult, run_drill
from workbench.drill.waivers import WAIVERS_NAME
from workbench.replies.recorder import Engines
from workbench.studio.basis import Basis, Dated
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view
from workbench.studio.panels.paying import PayingPanel, notice_of
from workbench.studio.tracking import reading
from workbench.studio.unanswered import ended
from workbench.suite import forecast

if TYPE_CHECKING:
    from workbench.check import CheckResult


class DrillPanel(Panel):
    name = "drill"
    wording = MappingProxyType(
        {r"For more, raise `--injections`, or drill fewer scenarios at a time\.": "The Studio tries no more."}
    )

    def open(self) -> None:
        self._drill: Dated[DrillResult] | None = None
        self._check: Dated[CheckResult] | None = None
        self._saved: Dated[str] | None = None
        """What saving said, which holds for as long as the cases stay as it left them."""

    def watched(self) -> list[Path]:
        return [self.files.root / WAIVERS_NAME]

    @reading
    def _waivers(self) -> str | None:
        return file_hash(self.files.root / WAIVERS_NAME)

    @property
    def current(self) -> DrillResult | None:
        drill = self._drill
        return drill.result if drill and not drill.basis.staleness(self.files, self._waivers()) else None

    @view("drill")
    def state(self) -> dict[str, Any]:
        drill, saved = self._drill, self._saved
        return {
            "drill": drill
            and {
                "html": self.html("drill", drill.result, in_studio=True),
                "stale": drill.basis.staleness(self.files, self._waivers()),
            },
            "through": len(current.through) if (current := self.current) is not None else 0,
            "said": saved.result if saved and not saved.basis.staleness(self.files) else "",
            "check": self.dated("check", self._check),
        }

    @command
    def run(self, engines: Engines) -> None:
        async def work(job: Job) -> None:
            async def prepare() -> tuple[forecast.Runnable, Basis, str | None]:
                compiled, basis = await self.latest.build(job, choices=self._waivers())
                drill = partial(run_drill, compiled, list(basis.cases.values()))
                return drill, basis, await notice_of(job, drill, engines, compiled)

            drill, basis = await self.other(PayingPanel).prepared("drill", prepare)
            result: Any = await drill(engines, progress=job.count)
            basis = ended(basis, self.files, is_decided=not result.not_tested)
            self._drill, self._saved = Dated(result, basis), None

        self.jobs.start("drill", work)

    @command
    def check(self) -> None:
        async def work(job: Job) -> None:
            await self.checked()

        self.jobs.start("check", work)

    async def checked(self) -> "CheckResult":
        basis = Basis.of(self.files)
        self._check = Dated(await asyncio.to_thread(self.project.check), basis)
        return self._check.result

    @command
    async def save(self) -> int:
        """Save what got through as cases, which fail until the gate is mended. Returns how many are new."""
        if (drill := self.current) is None:
            raise Error("Nothing was saved: the gate or its cases have changed. Press Run drill again.")
        new, said = await asyncio.to_thread(drill.save_to, self.project.cases)
        self.disk.look_again()
        self._saved = Dated(said, Basis.of(self.files))
        return new
