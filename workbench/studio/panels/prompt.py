"""A model's prompt, or System One's question."""

from typing import Any

from workbench.studio.documents import EditedText, yaml_document
from workbench.studio.panels.base import Panel, view


class PromptPanel(Panel):
    name = "prompt"

    def open(self) -> None:
        self.documents.openers |= {"prompt": self._prompt, "noul": self._noul}

    def _prompt(self, name: str) -> EditedText:
        evaluator, read = self.project.evaluators[name], self.files.evaluators[name]
        return EditedText(
            f"{name}-prompt.txt",
            "text",
            lambda: read.prompt or "",
            lambda text: evaluator.update(prompt=text),
        )

    def _noul(self, name: str) -> EditedText:
        evaluator = self.project.evaluators[name]
        return yaml_document(
            f"{name}-noul.yaml",
            self.project.file,
            self.engine_key(name, "noul"),
            lambda: evaluator.engine.get("noul"),
        )

    @view("prompt")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        engine = evaluator.engine["type"]
        kind = {"llm": "prompt", "typesafe-system-one": "noul"}.get(engine)
        return {"engine": engine, "document": kind and self.documents.view(kind, evaluator.name)}
