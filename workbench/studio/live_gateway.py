"""What the Studio knows of the project's gateway, whether a cell or a button launched it.

One thread at a time asks it, so a gateway that hangs holds up neither the loop nor the pool of threads.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gateway.model.errors import Error
from workbench.launch import launcher
from workbench.launch.process import last_recorded
from workbench.studio.files import Files
from workbench.studio.tracking import Tracked

if TYPE_CHECKING:
    from workbench.launch.handle import Gateway, Overview
    from workbench.launch.traffic import Traffic

T = TypeVar("T")

SHOWN_APPROVALS = 10
SILENT_SECONDS = 5

_NEWS_SECONDS = 0.3
_STATUS_SECONDS = 2


@dataclass(frozen=True)
class Status:
    files_revision: str
    """Of the files that its drift is from."""
    overview: "Overview"
    revisions: list[dict[str, Any]]
    changes: list[dict[str, Any]]
    callers: list[dict[str, Any]]
    marks: list[dict[str, Any]]
    namespaces: list[str]
    client_config: str


class Waiting(NamedTuple):
    shown: tuple[dict[str, Any], ...] = ()
    total: int = 0


class OtherLaunch(NamedTuple):
    """One that this kernel did not make."""

    is_running: bool
    port: int
    given_servers: list[str]


class LiveGateway(Tracked):
    def __init__(self, files: Files) -> None:
        self._files = files
        self._asked = 0.0
        self.gateway: Gateway | None = None
        """This kernel's last launch, even if it has ended."""
        self.ending: str | None = None
        self.is_running = False
        self.is_silent = False
        """It runs, and has not answered for a while."""
        self.other: OtherLaunch | None = None
        self.status: Status | None = None
        self.waiting = Waiting()
        self.traffic: Traffic | None = None

    def look(self) -> None:
        """At the processes. It asks the gateway nothing."""
        root, gateway = self._files.root, launcher.latest(self._files.root)
        self.ending = ending = gateway.ending if gateway else None
        self.is_running = bool(gateway and not ending)
        if gateway is not self.gateway:
            self.gateway, self.traffic = gateway, None
            self._forget()
        other = None
        if not self.is_running:
            self._forget()
            with suppress(Error, OSError):  # Start says what is wrong with the record.
                is_running, last = bool(launcher.elsewhere(root)), last_recorded(root)
                if is_running or not gateway:
                    other = OtherLaunch(is_running, last.ports["mcp"], last.given_servers)
        self.other = other

    def _forget(self) -> None:
        self.status, self.waiting, self.is_silent = None, Waiting(), False

    @property
    def running(self) -> "Gateway":
        """For a command."""
        self.look()
        if not (self.gateway and self.is_running):
            raise Error("The gateway is not running in this notebook. Press Start under Gateway.")
        return self.gateway

    @property
    def answering(self) -> "Gateway":
        if (gateway := self.running) and self.is_silent:
            raise Error("The gateway does not answer. Wait, or press Stop and then Start under Gateway.")
        return gateway

    async def ask(self, question: Callable[["Gateway"], T]) -> T:
        return await asyncio.to_thread(question, self.answering)

    async def change(self, deed: Callable[["Gateway"], T]) -> T:
        """`ask`, after which the status is that of the changed gateway."""
        from workbench.client import ApiError  # Its HTTP client is slow to load.

        gateway = self.answering
        try:
            return await asyncio.to_thread(deed, gateway)
        except ApiError as error:
            if error.status:
                raise
            raise Error("The gateway gave no answer, so that may not have been done.") from None
        finally:
            await self._renew(whole=True)

    async def follow(self) -> None:
        """Until it is cancelled."""
        while True:
            began, renewing = time.monotonic(), asyncio.ensure_future(self._renew())
            try:
                while not (await asyncio.wait([renewing], timeout=_NEWS_SECONDS))[0]:
                    self.is_silent = time.monotonic() - began > SILENT_SECONDS
                    self.look()
            finally:
                renewing.cancel()
            await asyncio.sleep(_NEWS_SECONDS)

    async def _renew(self, whole: bool = False) -> None:
        self.look()
        if not (gateway := self.gateway):
            return
        if not self.is_running:
            self.traffic = await asyncio.to_thread(lambda: gateway.traffic)
            return
        began, files, status, waiting = time.monotonic(), self._files.revision, self.status, self.waiting
        is_due = (
            whole or not status or status.files_revision != files or began - self._asked > _STATUS_SECONDS
        )

        def news() -> tuple[Status | None, Waiting, "Traffic"]:
            is_moved = status and status.overview.revision != gateway.revision
            renewed = _status(gateway, files) if is_due or is_moved else None
            return renewed, _waiting(gateway, waiting), gateway.traffic

        try:
            renewed, waiting, traffic = await asyncio.to_thread(news)
        except (Error, RuntimeError):  # It is stopping, or its client has been closed.
            self.is_silent = began - self._asked > SILENT_SECONDS and bool(self.status)
            return
        self.look()
        if gateway is self.gateway and self.is_running and began >= self._asked:  # No later answer has come.
            self.waiting, self.traffic, self.is_silent = waiting, traffic, False
            if renewed:
                self.status, self._asked = renewed, began


def _status(gateway: "Gateway", files_revision: str) -> Status:
    return Status(
        files_revision,
        gateway.overview(),
        gateway.revisions(),
        gateway.changes(),
        gateway.callers(),
        gateway.marks(),
        gateway.namespaces(),
        repr(gateway.client_config()),
    )


def _waiting(gateway: "Gateway", before: Waiting) -> Waiting:
    pending, known = gateway.api.approvals(), {each["id"]: each for each in before.shown}
    shown = tuple(known.get(each["id"]) or gateway.approval(each) for each in pending[:SHOWN_APPROVALS])
    return Waiting(shown, len(pending))
