"""What a cell shows."""

import os
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from gateway.model.errors import Error, suggest
from gateway.redaction import Redactor
from workbench.api import Project
from workbench.display import render
from workbench.studio.groups import TABS
from workbench.studio.link import BrowserLink

PANELS = (*TABS, "trace")


class Studio(anywidget.AnyWidget):
    """A project's editors, with their consequences beside them.

    With `panel`, just that one. `start` is the tab to open on, and `height` is in pixels. All the Studios
    of a project show the same evaluator and the same case.
    """

    _esm = (Path(__file__).parent / "frontend" / "loader.js").read_text(encoding="utf-8")

    link_id = traitlets.Unicode().tag(sync=True)
    alone = traitlets.Bool().tag(sync=True)
    tab = traitlets.Unicode().tag(sync=True)
    height = traitlets.Int().tag(sync=True)

    def __init__(
        self,
        project: Project | str | os.PathLike[str] = ".",
        panel: str | None = None,
        *,
        start: str | None = None,
        evaluator: str | None = None,
        height: int = 640,
    ) -> None:
        for name, known in ((panel, PANELS), (start, TABS)):
            if name is not None and name not in known:
                raise Error(f"The Studio has no panel named '{name}'.{suggest(str(name), known)}")
        self.project = project if isinstance(project, Project) else Project(project)
        if evaluator is not None:
            self.project.evaluators.position(evaluator)
        self._link: BrowserLink | None = BrowserLink.acquire(self.project)
        workspace = self._link.loop.workspace
        if evaluator is not None:
            self._link.loop.ask("shell.choose", {"name": evaluator})
        super().__init__(
            link_id=self._link.model_id,
            alone=panel is not None,
            tab=panel or start or _first_editor(self.project, evaluator or workspace.evaluator_name),
            height=height,
        )

    def close(self) -> None:
        """The project's last Studio to close stops its background work. A gateway goes on running."""
        if link := getattr(self, "_link", None):
            self._link = None
            link.release()
        super().close()

    def __repr__(self) -> str:
        return render("studio.txt", **self._static())

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Where widgets do not run, the HTML or the text is shown."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"text/html": render("frame.html", body="studio.html", **self._static())}, metadata

    def _static(self) -> dict[str, Any]:
        project = self.project
        try:
            project = Project(project.file.path)  # Or it would count as the cell's own read of each value.
            hide = Redactor.for_config(project.config).text
            cases = len(self._link.loop.workspace.project.cases if self._link else project.cases)
            sources = {each.action.name: each.action.text for each in project.evaluators.values()}
        except (Error, OSError) as error:
            return {"it": project, "problem": str(error)}
        return {"it": project, "problem": None, "cases": cases, "sources": sources, "hide": hide}


def _first_editor(project: Project, name: str | None) -> str:
    try:
        return "prompt" if project.evaluators.definition(name or "").engine.type == "llm" else "action"
    except (Error, OSError):
        return "evaluator"
