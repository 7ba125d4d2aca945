"""What waits for a person: calls to approve, and what the servers have changed in their tools."""

from typing import Any

from workbench.display.approvals import caller_of
from workbench.studio.panels.base import side_command, view
from workbench.studio.panels.gateway import LivePanel

SHOWN_CHANGES = 20


class InboxPanel(LivePanel):
    name = "inbox"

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
        await self.live.change(lambda gateway: gateway.approve(id, accept_hidden=accept_hidden))

    @side_command
    async def deny(self, id: str) -> None:
        await self.live.change(lambda gateway: gateway.deny(id))

    @side_command
    async def reveal(self, id: str) -> dict[str, Any]:
        """As a reply, and never as a view, which a notebook may save."""
        return await self.live.ask(lambda gateway: gateway.approval(id, reveal=True))

    @side_command
    async def accept(self, id: str) -> None:
        """A new pin goes into `tools.json` too, or the next deploy would hold the tool again."""
        try:
            await self.live.change(lambda gateway: gateway.accept(id, save=True))
        finally:
            self.disk.look_again()
