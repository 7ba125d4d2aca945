"""What the panels of a project's Studios share."""

import logging
from contextlib import suppress

from gateway.model.errors import Error
from gateway.redaction import Redactor
from workbench.api import Project
from workbench.project.evaluators import EvaluatorView
from workbench.project.history.reads import Reads
from workbench.studio.documents import Documents
from workbench.studio.drafts import Drafts
from workbench.studio.files import Files
from workbench.studio.jobs import Jobs
from workbench.studio.latest_results import LatestResults
from workbench.studio.renames import Renames
from workbench.studio.tracking import Disk, Tracked
from workbench.studio.wording import Wording

_log = logging.getLogger(__name__)


class Workspace(Tracked):
    def __init__(self, project: Project) -> None:
        self.project = Project(project.file.path)  # Its own, as a cell may be using the other's caches.
        self.disk = Disk()
        self.files = Files(self.project, self.disk)
        self.redactor = Redactor()
        """That of the last configuration that could be read."""
        self.wording = Wording()
        self.drafts = Drafts(project.root, self.disk)
        self.documents = Documents(self.drafts, project.root, self.wording)
        self.renames = Renames(self.files, self.drafts, self.documents)
        self.jobs = Jobs(self.files, self.explain)
        self.latest = LatestResults(self.project, self.files, self.jobs)
        self.evaluator_name: str | None = None
        self._last_name: str | None = None
        """It is chosen again if it comes back, since a file is empty in the middle of many a save."""
        self.panels: dict[str, object] = {}

    @property
    def evaluator(self) -> EvaluatorView | None:
        """The one being edited, for reading."""
        return self.files.evaluators[self.evaluator_name] if self.evaluator_name else None

    def explain(self, error: Exception) -> str:
        """For the person, with places given from the project's folder."""
        text = str(error)
        if not isinstance(error, Error | OSError):
            _log.debug("A Studio command failed", exc_info=error)
            text = f"Unexpected {type(error).__name__}: {text}"
        return self.wording.reword(self.redactor.text(text.replace(f"{self.project.root}/", "")))

    def forget_reads(self) -> None:
        """What a view read long ago is not what the person saw. An edit names its own base."""
        self.project.history.reads = Reads()

    def follow(self) -> None:
        self.forget_reads()
        with suppress(Error, OSError):  # The views that need the configuration say what is wrong with it.
            self.files.follow_recordings(are_ours=self.jobs.are_writing)
            self.redactor = self.files.redactor
            new_names = self.renames.follow()
            name = self._last_name = self.evaluator_name or self._last_name
            name, names = new_names.get(name or "", name), list(self.files.evaluators)
            self.evaluator_name = name if name in names else next(iter(names), None)
