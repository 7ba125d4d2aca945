"""What the panels of a project's Studios share."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gateway.config import Config
from gateway.config.settings import SETTINGS_NAME
from gateway.model.errors import Error
from gateway.redaction import Redactor
from gateway.rego import rego_paths
from workbench.api import Project
from workbench.cases.finding import case_files
from workbench.project.catalog import CATALOG_NAME
from workbench.project.evaluators import EvaluatorView
from workbench.replies import recordings
from workbench.studio.documents import Documents
from workbench.studio.drafts import Drafts
from workbench.studio.jobs import Jobs
from workbench.studio.latest_results import LatestResults

_log = logging.getLogger(__name__)


class Workspace:
    def __init__(self, project: Project, wake: Callable[[], None], refresh: Callable[[], object]) -> None:
        self.wake, self.refresh = wake, refresh
        """Have every panel's state made anew: soon and from any thread, or now and from a command."""
        self.project = Project(project.file.path)  # Its own, as a cell may be using the other's caches.
        self.redactor = Redactor()
        self.drafts = Drafts(project.root)
        self.documents = Documents(self.drafts, project.root)
        self.jobs = Jobs(self.wake, self.explain)
        self.latest = LatestResults(self.project, self.jobs)
        self.evaluator_name: str | None = None
        self._config: Config | None = None
        self.closed = False

    @property
    def evaluator(self) -> EvaluatorView | None:
        return self.project.evaluators[self.evaluator_name] if self.evaluator_name else None

    def explain(self, error: Exception) -> str:
        """For the person, with places given from the project's folder."""
        text = str(error)
        if not isinstance(error, Error | OSError):
            _log.debug("A Studio command failed", exc_info=error)
            text = f"Unexpected {type(error).__name__}: {text}"
        return self.redactor.text(text.replace(f"{self.project.root}/", ""))

    def read_files(self) -> None:
        if (config := self.project.config) is not self._config:
            self._config, self.redactor = config, Redactor.for_config(config)
        names = list(self.project.evaluators)
        if self.evaluator_name not in names:
            self.evaluator_name = names[0] if names else None
        self.latest.follow_files()

    def watched(self) -> Iterator[Path]:
        root = self.project.root
        yield from (root, root / "actions", root / ".workbench" / "launch.json", *case_files(root / "cases"))
        yield from (self.project.file.path, root / SETTINGS_NAME, root / CATALOG_NAME)
        for folder in (root / "cases", root / recordings.FOLDER):
            yield from (folder, *folder.glob("**/"))
        with suppress(Error, OSError):
            yield from rego_paths(root, self.project.config)
        for action in self.project.actions.values():
            with suppress(Error, OSError):
                yield from action.inputs()
