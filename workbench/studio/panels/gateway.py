"""The project's running gateway, whether a cell or this panel launched it."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.model.errors import Error
from workbench.agents.recipes import AGENTS
from workbench.cases import Case
from workbench.cases.capturing import SUBSTITUTED
from workbench.display import printable
from workbench.display.approvals import caller_of
from workbench.launch.launcher import running
from workbench.launch.reload_pause import pause_mark, refuse_edits_since
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, arguments_line, command, one_line, side_command, view
from workbench.studio.saving import Saved, save_case
from workbench.studio.tracking import reading

if TYPE_CHECKING:
    from workbench.launch.handle import Gateway
    from workbench.launch.traffic import Observed

SHOWN_CALLS = 200
SHOWN_APPROVALS = 10

_TRAFFIC_SECONDS = 0.3
_STATUS_SECONDS = 2
_NO_APPROVALS = {"shown": (), "total": 0}


class GatewayPanel(Panel):
    """The gateway is asked from threads, so that one which is slow to answer holds up no editor."""

    name = "gateway"

    def open(self) -> None:
        self._gateway: Gateway | None = None
        self._alive = False
        self._status: dict[str, Any] | None = None
        self._calls: dict[int, Observed] = {}
        self._total = 0
        self._picked: Observed | None = None
        self._saved: dict[int, Saved] = {}
        self._approvals: dict[str, Any] = _NO_APPROVALS

    def watched(self) -> list[Path]:
        return [self.files.root / ".workbench" / "launch.json"]

    def follow(self) -> None:
        gateway = running(self.files.root)
        if gateway and gateway is not self._gateway:
            self.open()
            self._gateway = gateway
        self._alive = gateway is not None

    @view("approvals")
    def approvals(self) -> dict[str, Any]:
        return self._approvals if self._alive else _NO_APPROVALS

    @view("gateway")
    def state(self) -> dict[str, Any]:
        shown = self._shown()
        return {
            "running": self._alive,
            "status": self._status if self._alive else None,
            "final_output": None if self._alive else self._final_output(),
            "total": self._total,
            "shown": shown and shown.number,
            "trace": self.html("trace", shown),
            "saved": {number: _saved_view(saved) for number, saved in self._saved.items()},
        }

    @reading
    def _final_output(self) -> str | None:
        return printable(self._gateway.logs(8)) if self._gateway else None

    def _shown(self) -> "Observed | None":
        return self._picked or next(reversed(self._calls.values()), None)

    @view("traffic")
    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "number": each.number,
                "time": f"{each.time:%H:%M:%S}",
                "tool": one_line(each.request.target or each.request.method, 80),
                "arguments": arguments_line(each.request.arguments),
                "outcome": each.outcome,
                "enforced": each.enforced,
            }
            for each in reversed(self._calls.values())
        ]

    async def background(self) -> None:
        asked, last = 0.0, None
        while True:
            self.follow()
            if self._alive and (gateway := self._gateway):
                with suppress(Error, RuntimeError):  # It is stopping, or its client has been closed.
                    if time.monotonic() - asked > _STATUS_SECONDS or last != (gateway, self.files.revision):
                        asked, last = time.monotonic(), (gateway, self.files.revision)
                        await self._ask_status(gateway)
                    approvals = await asyncio.to_thread(self._waiting, gateway)
                    traffic = await asyncio.to_thread(lambda: gateway.traffic)
                    if gateway is self._gateway:
                        self._approvals = approvals
                        if traffic.total != self._total:
                            self._calls = {each.number: each for each in traffic[-SHOWN_CALLS:]}
                            self._total = traffic.total
            await asyncio.sleep(_TRAFFIC_SECONDS)

    def _waiting(self, gateway: "Gateway") -> dict[str, Any]:
        pending, known = gateway.api.approvals(), {each["id"]: each for each in self._approvals["shown"]}
        shown = tuple(
            known.get(each["id"]) or gateway.approval(each) | {"shown_caller": caller_of(each)}
            for each in pending[:SHOWN_APPROVALS]
        )
        return {"shown": shown, "total": len(pending)}

    async def _ask_status(self, gateway: "Gateway") -> None:
        self._status = await asyncio.to_thread(self._status_of, gateway)

    def _status_of(self, gateway: "Gateway") -> dict[str, Any]:
        overview = gateway.overview()
        return {
            "revision": overview.revision,
            "stand_in": overview.stand_in,
            "drift": overview.drift,
            "servers": [
                {key: server.get(key) for key in ("name", "tools", "available", "statusMessage")}
                for server in overview.servers
            ],
            "url": gateway.mcp_url(public=True),
            "config": repr(gateway.client_config()),
            "agents": [[name, agent.title] for name, agent in AGENTS.items()],
            "callers": self._callers(),
            "is_local": gateway.hub is None,
            "namespaces": gateway.namespaces(),
            "revisions": gateway.revisions(),
        }

    def _callers(self) -> list[str]:
        """A broken file must not keep the rest of the status from showing."""
        with suppress(Error):
            return list(self.project.settings.callers)
        return []

    @property
    def _running(self) -> "Gateway":
        if gateway := running(self.project.root):
            return gateway
        raise Error("The gateway is not running. Start it first.")

    @command
    def start(self) -> None:
        """Edits are saved as they are typed, so they reach this gateway only when they are deployed."""
        mark = pause_mark(self.project.root)

        async def work(job: Job) -> None:
            await self.latest.build(job)
            refuse_edits_since(mark, self.project.root)
            job.report("Starting the gateway and its servers")
            await asyncio.to_thread(self.project.serve, reload=False)

        self.jobs.start("gateway", work)

    @command
    def stop(self) -> None:
        gateway = self._running
        self.jobs.start("gateway", lambda job: asyncio.to_thread(gateway.close))

    @command
    def deploy(self) -> None:
        gateway, mark = self._running, pause_mark(self.project.root)

        async def work(job: Job) -> str:
            await self.latest.build(job)
            refuse_edits_since(mark, self.project.root)
            revision = await asyncio.to_thread(gateway.deploy, job.report)
            await self._ask_status(gateway)
            return f"Revision {revision} runs the files."

        self.jobs.start("gateway", work)

    @command
    def rollback(self, revision: int) -> None:
        gateway = self._running

        async def work(job: Job) -> str:
            active = await asyncio.to_thread(gateway.rollback, revision)
            await self._ask_status(gateway)
            return f"Revision {revision} runs again, as revision {active}. The files are unchanged."

        self.jobs.start("gateway", work)

    @side_command
    async def diff(self, revision: int) -> str:
        return self.workspace.redactor.text(await asyncio.to_thread(self._running.revision_diff, revision))

    @side_command
    async def recipe(self, agent: str, caller: str | None, namespace: str) -> dict[str, Any]:
        recipe = await asyncio.to_thread(self._running.connect, agent, caller=caller, namespace=namespace)
        steps = [{"heading": step.heading, "text": step.text} for step in recipe.steps]
        return {"tried": bool(recipe.tried_with), "notes": recipe.notes, "steps": steps}

    @command
    async def install(self, agent: str, caller: str | None, namespace: str) -> list[str]:
        recipe = await asyncio.to_thread(self._running.connect, agent, caller=caller, namespace=namespace)
        return (await asyncio.to_thread(recipe.install)).done

    @side_command
    async def approve(self, id: str, accept_hidden: bool = False) -> None:
        await asyncio.to_thread(self._running.approve, id, accept_hidden=accept_hidden)

    @side_command
    async def deny(self, id: str) -> None:
        await asyncio.to_thread(self._running.deny, id)

    @side_command
    async def reveal(self, id: str) -> dict[str, Any]:
        """As a reply, and never as a panel's state, which a notebook may save."""
        return await asyncio.to_thread(self._running.approval, id, reveal=True)

    @command
    def pick(self, number: int | None) -> None:
        """None follows the newest call."""
        self._picked = self._calls.get(number or 0)

    @command
    async def save(self, number: int, expect: str = "") -> None:
        call = self._picked = self._listed(number)  # What came of saving it is shown beside its trace.
        case = Case.from_result(call, expect=expect or None)
        self._saved = self._saved | {number: await asyncio.to_thread(save_case, self.project.cases, case)}

    @command
    def keep_secrets(self, number: int) -> None:
        """Save the original in place of the case that has substitutes, with the label that it has by now."""
        if number not in self._saved:
            raise Error("Save the call first.")
        cases = self.project.cases
        old = cases[self._saved[number].case.name]
        if SUBSTITUTED not in old.unproven:
            raise Error(f"The case {old.name} has no substitutes that are in doubt.")
        kept = Case.from_result(self._listed(number)).with_its_secrets()
        if known := cases.holding(kept):
            raise Error(f"The original is already the case {known.name}.")
        keys = ("tool", "arguments", "history", "time", "earlier_calls", "result", "unproven", "secrets")
        saved = cases.update(old.name, **{key: kept.to_data().get(key) for key in keys})
        self._saved = self._saved | {
            number: Saved(saved, f"The case {saved.name} now holds the original secrets.")
        }

    def _listed(self, number: int) -> "Observed":
        call = self._picked if self._picked and self._picked.number == number else self._calls.get(number)
        if call is None:
            raise Error("That call is no longer listed here. It may still be in the gateway's `traffic`.")
        return call


def _saved_view(saved: Saved) -> dict[str, Any]:
    unproven = saved.case.unproven
    return {"said": saved.said, "unproven": unproven, "can_keep_secrets": SUBSTITUTED in unproven}
