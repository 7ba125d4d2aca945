"""The one connection between a project's workspace and the browser.

It is a widget model with no view. Every Studio of the project points at it, so the bundle and the state
cross once, however many cells show a panel.
"""

import json
from pathlib import Path
from typing import Any, ClassVar

import ipywidgets  # type: ignore[import-untyped]
import traitlets

from gateway.model.errors import Error
from workbench.api import Project
from workbench.display import render
from workbench.studio.command_loop import CommandLoop, Publish

BUNDLE = Path(__file__).parent / "static" / "studio.js"


class BrowserLink(ipywidgets.Widget):  # type: ignore[misc]
    """Each view is a trait that holds JSON text."""

    bundle = traitlets.Unicode().tag(sync=True)
    result_css = traitlets.Unicode().tag(sync=True)

    _open: ClassVar[dict[Path, "BrowserLink"]] = {}

    def __init__(self, project: Project) -> None:
        if not BUNDLE.exists():
            raise Error("The Studio's front end is not built. Reinstall the package, or run `./run setup`.")
        self.studios = 0
        super().__init__(bundle=BUNDLE.read_text(encoding="utf-8"), result_css=render("style.css"))
        self.loop = CommandLoop.open(project, self._subscribe)
        self.on_msg(self._receive)

    @staticmethod
    def acquire(project: Project) -> "BrowserLink":
        link = BrowserLink._open.get(project.root)
        if link is None or link.comm is None:
            link = BrowserLink._open[project.root] = BrowserLink(project)
        link.studios += 1
        return link

    def release(self) -> None:
        self.studios -= 1
        if not self.studios:
            self.close()

    def close(self) -> None:
        if hasattr(self, "loop"):
            self.loop.close()
        super().close()

    def _subscribe(self, views: dict[str, str]) -> Publish:
        self.add_traits(**{name: traitlets.Unicode(text).tag(sync=True) for name, text in views.items()})
        return self._publish

    def _publish(self, views: dict[str, str]) -> None:
        with self.hold_sync():
            for name, text in views.items():
                setattr(self, name, text)

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        def answer(reply: dict[str, Any]) -> None:
            self.send({"id": message["id"], "reply": json.dumps(reply)})

        self.loop.ask(message["command"], json.loads(message["arguments"]), answer)
