"""The frame around the panels, and the commands that any of them may send."""

import json
from contextlib import suppress
from typing import Any, Literal

from gateway.model.errors import Error
from workbench.studio.drafts import fingerprint
from workbench.studio.panels.base import Panel, command, side_command, view


def document_title(key: str) -> str:
    match json.loads(key):
        case ["action file", place]:
            return f"actions/{place}"
        case ["rego", name]:
            return str(name)
        case ["noul", evaluator]:
            return f"the question of {evaluator}"
        case [kind, owner, *_]:
            return f"the {kind} of {owner}"
        case parts:
            return f"the {parts[0]}"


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

    @view("editing")
    def editing(self) -> dict[str, Any]:
        return {"names": list(self.files.evaluators), "chosen": self.workspace.evaluator_name}

    @command
    def choose(self, name: str) -> None:
        """The evaluator to edit."""
        self.workspace.evaluator_name = self.files.evaluators[name].name

    @command
    async def edit(self, key: str, text: str, base: str) -> dict[str, Any]:
        match json.loads(key):
            case ["action", _, name, "js" | "ts"]:
                with suppress(Error, OSError):  # The text must be kept whatever is broken.
                    await self.latest.prepare_ahead(name, text)
        present = self.workspace.renames.present_key(key)
        with self.project.history.step(f"Edit {document_title(present)}", typing=True):
            shown = self.documents.edit(present, text, base)
        # The browser must not take it for the old name's latest view, which an undo may bring back.
        return shown if present == key else shown | {"stamp": 0}

    @command
    def resolve(self, key: str, keep: Literal["mine", "theirs"]) -> str:
        return self.documents.resolve(key, keep)

    @side_command
    def cancel(self, job: str) -> None:
        self.jobs.cancel(job)
