"""The frame around the panels, and the commands that any of them may send."""

from typing import Any, Literal

from workbench.studio.drafts import fingerprint
from workbench.studio.panels.base import Panel, command, side_command, view


class ShellPanel(Panel):
    name = "shell"

    @view("shell")
    def state(self) -> dict[str, Any]:
        """It must not depend on the files, which may be broken."""
        root = self.files.root
        return {"project": root.name, "id": fingerprint(str(root))}

    @view("jobs")
    def job_states(self) -> dict[str, Any]:
        return self.jobs.view()

    @command
    def edit(self, key: str, text: str, base: str) -> dict[str, Any]:
        return self.documents.edit(key, text, base)

    @command
    def resolve(self, key: str, keep: Literal["mine", "theirs"]) -> str:
        return self.documents.resolve(key, keep)

    @side_command
    def cancel(self, job: str) -> None:
        self.jobs.cancel(job)
