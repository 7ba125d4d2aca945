"""What waits for a person: calls to approve, and what the servers have changed in their tools."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from workbench.display.approvals import caller_of
from workbench.launch.reload_pause import pausing_reloads
from workbench.studio.panels.base import one_line, side_command, view
from workbench.studio.panels.gateway import LivePanel

if TYPE_CHECKING:
    from workbench.launch.handle import Gateway

SHOWN_CHANGES = 20
SHOWN_MISSES = 20

_FATES = {
    "approved": "it had been approved already, and the call may run",
    "used": "it had been approved already, and the call has been let through",
    "denied": "it had been denied already",
    "expired": "its time had ended. The agent's next try is a new question",
}


class InboxPanel(LivePanel):
    name = "inbox"

    def open(self) -> None:
        self._missed: tuple[str, ...] = ()

    @view("missed_answers")
    def missed(self) -> tuple[str, ...]:
        """Why each did not count. Its card is gone by then, so that cannot say it."""
        return self._missed

    @side_command
    def dismiss(self, sentence: str) -> None:
        self._missed = tuple(each for each in self._missed if each != sentence)

    def _miss(self, sentence: str) -> None:
        self.dismiss(sentence)
        self._missed = (*self._missed[1 - SHOWN_MISSES :], sentence)

    @view("approvals")
    def approvals(self) -> dict[str, Any]:
        shown, total = self.live.waiting
        status = self.live.status
        cards = [
            each
            | {
                "shown_caller": caller_of(each),
                "is_outdated": bool(status and each["revision"] != status.overview.revision),
            }
            for each in shown
        ]
        return {"shown": cards, "total": total}

    @view("changes")
    def changes(self) -> dict[str, Any]:
        changes = status.changes if (status := self.live.status) else []
        return {"shown": changes[:SHOWN_CHANGES], "total": len(changes)}

    @side_command
    async def approve(self, id: str, accept_hidden: bool = False) -> None:
        await self._answer(id, "Approve", lambda gateway: gateway.approve(id, accept_hidden=accept_hidden))

    @side_command
    async def deny(self, id: str) -> None:
        await self._answer(id, "Deny", lambda gateway: gateway.deny(id))

    async def _answer(self, id: str, button: str, deed: Callable[["Gateway"], None]) -> None:
        """The same answer a second time is no miss."""
        from workbench.client import ApiError

        try:
            await self.live.change(deed)
        except ApiError as error:
            if error.status == 404:
                self._miss(f"{button} did not count for {one_line(id, 80)}: the gateway no longer holds it.")
                return
            if (
                error.status != 409
                or (now := await self.live.ask(lambda it: it.approval(id)))["status"] == "pending"
            ):
                raise
            if now["status"] not in (("approved", "used") if button == "Approve" else ("denied",)):
                self._miss(f"{button} did not count for {now['target']} ({id}): {_FATES[now['status']]}.")

    @side_command
    async def reveal(self, id: str) -> dict[str, Any]:
        """As a reply, and never as a view, which a notebook may save."""
        return await self.live.ask(lambda gateway: gateway.approval(id, reveal=True))

    @side_command
    async def accept(self, id: str) -> None:
        """A new pin goes into `tools.json` too, or the next deploy would hold the tool again."""
        from workbench.client import ApiError

        status = self.live.status
        # A gateway that reloads would take that write for an edit, and drop its rollback.
        is_overridden = status and status.overview.overrides_files
        try:
            with pausing_reloads(self.files.root) if is_overridden else nullcontext():
                await self.live.change(lambda gateway: gateway.accept(id, save=True))
        except ApiError as error:
            if error.status != 409:
                raise
            self._miss(
                "Accept did not count: that change was accepted elsewhere, or its server has changed again."
            )
        finally:
            self.disk.look_again()
