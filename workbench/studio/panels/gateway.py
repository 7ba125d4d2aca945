"""Starting, stopping and deploying to the project's gateway, and its revisions and log."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gateway import environment
from gateway.model.errors import Error
from workbench.display import printable
from workbench.launch.launcher import launch
from workbench.launch.process import log_end
from workbench.launch.reload_pause import pause_mark, refuse_edits_since
from workbench.studio.jobs import Job
from workbench.studio.live_gateway import LiveGateway, Status
from workbench.studio.panels.base import Panel, command, side_command, view
from workbench.studio.tracking import reading

LOG_LINES = 300

_LAST_CALLS_SECONDS = 2


class GatewayPanel(Panel):
    name = "gateway"
    wording = {  # noqa: RUF012
        r"(On a gateway, )?`workbench tools changes` shows": "The Inbox shows",
        r" In a project, `project\.catalog = .*? renews tools\.json\.": "",
        r"`workbench marks` lists": "The tab Agents lists",
        r"under `action_policy\.rules` in wanaku\.yaml": "to the rules under Policy",
        r"Run project\.serve\(\) again": "Press Start",
        r"See logs\(\)": "See the Log under Gateway",
        r"^The inference upstream must": "Model server must",
        r"needs a new launch\.": "differs. Press Stop, and then Start.",
        r"(?<=is not set\.) Export it( before the gateway starts)?\.": (
            " Set it with os.environ in a cell. A gateway that runs then needs Stop and Start."
        ),
        r"(?<=after the gateway started\.) Launch it again\.": " Press Stop, and then Start.",
        r"Another notebook or script runs this project's gateway\.": r"\g<0> Press Take over to replace it.",
        r"The section 'forwards' differs": "The servers differ",
        r"The section 'governance' differs": "The posture differs",
        r"The section '(callers|connections|namespaces)' differs": r"The \1 differ",
        r"The action policy differs": "The rules differ",
        r"(?<=differs in )engine\.(prompt|connection)(?=\.$)": r"its \1",
        r"(?<=differs in )engine\.result_schema(?=\.$)": "its schema",
    }

    def open(self) -> None:
        self.live = LiveGateway(self.files)
        self._can_cancel = False
        self._seen: object = None

    async def background(self) -> None:
        await self.live.follow()

    def follow(self) -> None:
        """What a job said of one gateway is not said of the next, nor after a crash."""
        now = self.live.gateway, self.live.is_running, self.live.other
        if now != self._seen:
            self._seen = now
            self.jobs.forget("gateway")

    @view("gateway")
    def state(self) -> dict[str, Any]:
        live, gateway, other = self.live, self.live.gateway, self.live.other
        if live.is_running:
            state = "silent" if live.is_silent else "running"
        elif other and other.is_running:
            state = "elsewhere"
        else:
            state = "crashed" if live.ending and gateway and gateway.has_crashed else "stopped"
        return {
            "state": state,
            "ending": live.ending,
            "url": gateway.mcp_url(public=True) if gateway and live.is_running else None,
            "other": other and {"port": other.port, "given_servers": other.given_servers},
            "model_server": self._model_server(),
            "can_cancel": self._can_cancel,
            "are_files_read": self._are_files_read(),
            "status": self._status(live.status) if live.status and not live.is_silent else None,
        }

    def _are_files_read(self) -> bool:
        """Broken files list no server and no caller, which does not mean that they have none."""
        try:
            return bool(self.files.config and self.files.settings)
        except (Error, OSError):
            return False

    def _model_server(self) -> str:
        """Without a login or a query."""
        given = (gateway := self.live.gateway) and gateway.options.inference_upstream
        return re.sub(r"[^/]*@|\?.*", "", given or environment.inference_upstream())

    def _status(self, status: Status) -> dict[str, Any]:
        now = status.overview
        ran = [each for each in reversed(status.revisions) if each["status"] != "rejected"]
        first = {each["checksum"]: each["id"] for each in reversed(ran)}
        return {
            "revision": now.revision,
            "stand_in": now.stand_in,
            "overrides_files": now.overrides_files,
            "reloads": now.reloads,
            "is_current": status.files_revision == self.files.revision,
            "drift": [printable(self.workspace.explain(Error(each))) for each in now.drift],
            "drafts": self._drafts(),
            "revisions": [
                {key: each[key] for key in ("id", "status", "created_at", "failure_reason", "checksum")}
                | {"same_as": same if (same := first.get(each["checksum"])) != each["id"] else None}
                for each in status.revisions
            ],
        }

    @reading
    def _drafts(self) -> list[str]:
        """The names of the texts that a gateway would run, and that are not in their files yet."""
        names = []
        for key in self.workspace.drafts.stored_keys():
            with suppress(Error, OSError, ValueError, KeyError):  # No document's, or one that is gone.
                kind, *arguments = json.loads(key)
                document = self.documents.openers[kind](*arguments)
                if document.deployed and not self.documents.view(kind, *arguments)["saved"]:
                    names.append(" of ".join([kind, *map(str, arguments[:1])]))
        return names

    def _start_job(self, work: Callable[[Job], Awaitable[object]], can_cancel: bool = False) -> None:
        """It leaves no last line: the status says what holds now."""
        if self.jobs.busy("gateway"):
            raise Error("The gateway is busy with the last request. Wait for that to end.")

        async def run(job: Job) -> None:
            try:
                await work(job)
            finally:
                self._can_cancel = False
                self.live.look()
                self.follow()

        self._can_cancel = can_cancel
        self.jobs.start("gateway", run)

    @command
    def start(self, take_over: bool = False, model_server: str = "") -> None:
        """With the files as they are, or a rollback. Later edits are saved as typed, so they need Deploy."""
        self.live.look()
        if self.live.is_running:
            raise Error("The gateway is running already.")
        mark = pause_mark(self.project.root)

        async def work(job: Job) -> None:
            await self.latest.build(job, names=())
            refuse_edits_since(mark, self.project.root)
            job.report("Waiting for its servers")
            await launch(
                self.project,
                reload=False,
                resume=True,
                take_over=take_over,
                inference_upstream=model_server.strip() or None,
            )

        self._start_job(work, can_cancel=True)

    @command
    def stop(self) -> None:
        gateway = self.live.running

        async def work(job: Job) -> None:
            with suppress(Error, TimeoutError):
                await asyncio.wait_for(self.live.ask(lambda it: it.traffic), _LAST_CALLS_SECONDS)
            await asyncio.to_thread(gateway.stop)
            self.live.look()

        self.jobs.start(
            "stop", work
        )  # A job of its own, as a deploy may be waiting for a gateway that hangs.

    @command
    def deploy(self) -> None:
        gateway, mark = self.live.answering, pause_mark(self.project.root)

        async def work(job: Job) -> None:
            await self.latest.build(job, names=())
            refuse_edits_since(mark, self.project.root)
            job.report("Deploying")
            self._can_cancel, job.stops_itself = False, True
            await self.live.change(lambda _: gateway.deploy())

        self._start_job(work, can_cancel=True)

    @command
    def rollback(self, revision: int) -> None:
        gateway = self.live.answering
        self._start_job(lambda job: self.live.change(lambda _: gateway.rollback(revision)))

    @side_command
    async def diff(self, revision: int | None = None) -> str:
        """What rolling back would change, or without a revision, what Deploy would."""
        return await self.live.ask(lambda gateway: gateway.revision_diff(revision))

    @side_command
    async def log(self) -> str:
        gateway = self.live.gateway
        read = gateway.logs if gateway else partial(log_end, self.files.root)
        return printable(await asyncio.to_thread(read, LOG_LINES))


class LivePanel(Panel):
    """A panel about the gateway that `GatewayPanel` follows."""

    @property
    def live(self) -> LiveGateway:
        return self.other(GatewayPanel).live
