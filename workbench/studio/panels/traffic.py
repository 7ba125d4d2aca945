"""The calls that reach the gateway, and saving one as a case or its conversation as a scenario.

A command names a call by its launch and its number, since each launch counts from 1.
"""

import asyncio
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.cases import Case
from workbench.cases.capturing import SUBSTITUTED
from workbench.display import printable
from workbench.launch.options import KEPT_CALLS
from workbench.studio.jobs import Job
from workbench.studio.panels.base import arguments_line, command, one_line, side_command, view
from workbench.studio.panels.gateway import LivePanel
from workbench.studio.saving import what_it_expects

if TYPE_CHECKING:
    from workbench.launch.traffic import Observed

_HELD_CALLS = 20


class _Saved(NamedTuple):
    """The name finds the case quickly. The digest finds it after a rename, and tells it from a namesake."""

    name: str
    digest: str


class TrafficPanel(LivePanel):
    name = "traffic"
    steps = {"save": "Save a live call as a case", "keep_secrets": "Keep a case's secrets"}  # noqa: RUF012

    def open(self) -> None:
        self._saved: dict[tuple[int, int, str], _Saved] = {}
        """By launch, number, and "case" or "scenario"."""
        self._held: dict[tuple[int, int], Observed] = {}
        """The last that were shown, which can be saved even if the gateway has dropped them since."""
        self._row = lru_cache(KEPT_CALLS * 2)(_row)

    @property
    def _launch(self) -> int | None:
        return gateway.pid if (gateway := self.live.gateway) else None

    @view("traffic")
    def rows(self) -> dict[str, Any]:
        traffic = self.live.traffic
        return {
            "launch": self._launch,
            "total": traffic.total if traffic else 0,
            "calls": [self._row(each) for each in reversed(list(traffic or ()))],
        }

    @view("newest_call")
    def newest(self) -> dict[str, Any] | None:
        """Sent unasked, since a kernel that is running an agent's cell may take no command."""
        if not (traffic := self.live.traffic):
            return None
        html = self.html("newest", traffic[-1])
        return {"launch": self._launch, "number": traffic[-1].number, "html": html}

    @view("saved_calls")
    def saved(self) -> dict[str, dict[int, Any]]:
        """By kind and number, the cases that are in the files now."""
        found: dict[str, dict[int, Any]] = {"case": {}, "scenario": {}}
        for (launch, number, kind), saved in self._saved.items():
            if launch == self._launch and (case := self._case_of(saved)):
                found[kind][number] = {
                    "name": one_line(case.name, 80),
                    "expects": what_it_expects(case),
                    "steps": len(case.steps),
                    "unproven": case.unproven,
                    "can_keep_secrets": kind == "case" and SUBSTITUTED in case.unproven,
                }
        return found

    def _case_of(self, saved: _Saved) -> Case | None:
        cases = self.files.cases
        if (case := cases.get(saved.name)) and case.digest == saved.digest:
            return case
        return next((each for each in cases.values() if each.digest == saved.digest), None)

    def _call(self, launch: int, number: int) -> "Observed":
        listed = (each for each in self.live.traffic or () if each.number == number)
        if launch != self._launch:
            raise Error("That call went to a gateway which has been replaced since. Choose another.")
        if not (call := next(listed, None) or self._held.get((launch, number))):
            raise Error(f"Only the latest {KEPT_CALLS} calls are kept, and that is no longer one of them.")
        return call

    @side_command
    async def show(self, launch: int, number: int) -> dict[str, Any]:
        """As a reply, so that each browser shows and saves the call that it chose."""
        call = self._call(launch, number)
        others = [(key, each) for key, each in self._held.items() if key != (launch, number)]
        self._held = dict([*others[-_HELD_CALLS:], ((launch, number), call)])
        html = await asyncio.to_thread(self.workspace.wording.render, f"{call.template}.html", it=call)
        return {"launch": launch, "number": number, "html": html}

    @side_command
    async def find(self, query: str) -> dict[str, Any]:
        """The calls that have it anywhere in their redacted arguments, of which a row has only the start."""
        launch, calls, query = self._launch, list(self.live.traffic or ()), query.lower()

        def search() -> list[int]:
            return [each.number for each in calls if query in jsontext.dumps(each.request.arguments).lower()]

        return {"launch": launch, "numbers": await asyncio.to_thread(search)}

    @side_command
    async def timeline(self, launch: int, number: int) -> dict[str, Any]:
        call = self._call(launch, number)
        if not self.live.is_running:
            raise Error("Conversations end with their gateway. Under Trace, the call can still be saved.")
        timeline = await self.live.ask(lambda gateway: gateway.timeline(call))
        shown = [
            {key: printable(value) if isinstance(value, str) else value for key, value in each.items()}
            for each in timeline.entries
        ]
        return {
            "conversation": timeline.conversation,
            "may_lack_calls": timeline.may_lack_calls,
            "entries": shown,
        }

    @command
    async def save(self, launch: int, number: int, expect: str = "") -> None:
        """A case that has this call already is left as it is."""
        case, cases = Case.from_result(self._call(launch, number), expect=expect or None), self.project.cases
        known = await asyncio.to_thread(cases.holding, case)
        if known and case.expect not in (None, known.expect):
            raise Error(
                f"This call is already the case {known.name}, which {what_it_expects(known)}. "
                "Change its label under Cases."
            )
        self._note(launch, number, "case", known or await asyncio.to_thread(cases.add, case))

    @command
    def save_scenario(self, launch: int, number: int, label: bool = False) -> None:
        call = self._call(launch, number)

        async def work(job: Job) -> None:
            job.stops_itself = True
            case = await self.live.ask(lambda gateway: gateway.save_scenario(call, label=label))
            self._note(launch, number, "scenario", case)

        self.jobs.start("scenario", work)

    @command
    def keep_secrets(self, launch: int, number: int) -> None:
        """Save the original in place of the case that has substitutes, with the label that it has by now."""
        saved, cases = self._saved.get((launch, number, "case")), self.project.cases
        if not (old := saved and self._case_of(saved)):
            raise Error("This call is no case now. Press Save as a case first.")
        if SUBSTITUTED not in old.unproven:
            raise Error(f"The case {old.name} has no substitutes that are in doubt.")
        kept = Case.from_result(self._call(launch, number)).with_its_secrets()
        if known := cases.holding(kept):
            raise Error(f"The original is already the case {known.name}.")
        keys = ("tool", "arguments", "history", "time", "earlier_calls", "result", "unproven", "secrets")
        data = kept.to_data()
        self._note(launch, number, "case", cases.update(old.name, **{key: data.get(key) for key in keys}))

    def _note(self, launch: int, number: int, kind: str, case: Case) -> None:
        self._saved = self._saved | {(launch, number, kind): _Saved(case.name, case.digest)}


def _row(call: "Observed") -> dict[str, Any]:
    request = call.request
    return {
        "number": call.number,
        "time": call.time.timestamp(),
        "tool": one_line(request.target or request.method, 80),
        "output": request.output and request.output.kind,
        "arguments": arguments_line(request.arguments),
        "caller": one_line(request.caller.name, 80),
        "outcome": "no result" if call.error else "withheld" if call.withheld else call.outcome,
        "enforced": call.enforced if call.enforced != call.outcome else None,
    }
