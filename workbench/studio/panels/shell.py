"""The frame around the panels, and the commands that any of them may send."""

from typing import Any, Literal

from workbench.studio.drafts import fingerprint
from workbench.studio.panels.base import Panel, command


class ShellPanel(Panel):
    name = "shell"

    def view(self) -> dict[str, Any]:
        """It must not depend on the files, which may be broken."""
        root = self.project.root
        return {"project": root.name, "id": fingerprint(str(root))}

    @command
    def edit(self, key: str, text: str, base: str) -> dict[str, Any]:
        return self.documents.edit(key, text, base)

    @command
    def resolve(self, key: str, keep: Literal["mine", "theirs"]) -> str:
        return self.documents.resolve(key, keep)

    @command
    def cancel(self, job: str) -> None:
        self.jobs.cancel(job)
