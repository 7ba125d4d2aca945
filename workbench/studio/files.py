"""A project's files as they were at the last look. Views read these, and never the disk."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.config import Config, Settings
from gateway.config.settings import SETTINGS_NAME
from gateway.model.catalog import Catalog
from gateway.model.errors import Error
from gateway.redaction import Redactor
from gateway.rego import rego_paths
from workbench.api import Project
from workbench.build import ActionSource, is_current
from workbench.build.hashing import file_hash, joint_hash
from workbench.build.preview import imports_of
from workbench.build.record import BuildRecord
from workbench.cases import Case
from workbench.cases.finding import case_files
from workbench.project.actions import Action
from workbench.project.catalog import CATALOG_NAME
from workbench.project.configfile import ConfigFile
from workbench.project.evaluators import Evaluators
from workbench.replies import recordings
from workbench.studio.tracking import Disk, Tracked, derived, reading


@dataclass(frozen=True)
class ActionState:
    action: Action
    source: ActionSource | None
    digest: str | None
    """Of its source and what that imports from outside its folder, or else of its component."""
    unbuilt: bool


class _ReadConfig(ConfigFile):
    def __init__(self, path: Path, files: "Files") -> None:
        super().__init__(path)
        self._files = files

    def read(self) -> Config:
        return self._files.config


class Files(Tracked):
    """Each part is read when it is first asked for after a look, and raises if its file is broken."""

    def __init__(self, project: Project, disk: Disk) -> None:
        self.root, self.disk = project.root, disk
        self.evaluators = Evaluators(_ReadConfig(project.file.path, self), project.actions)
        """For reading. An evaluator's action is `action_of(name)`, since its `action` asks the disk."""
        self._project = project
        self.recordings = self._recordings()
        """Changes when a reply is recorded or deleted."""
        self._recordings_replaced = 0

    @property
    @reading
    def config(self) -> Config:
        return self._project.config

    @property
    @derived
    def settings(self) -> Settings:
        self._hash_of(SETTINGS_NAME)  # Parsing is slow, so it waits for the file to change.
        return self._project.settings

    @reading
    def _hash_of(self, name: str) -> str | None:
        return file_hash(self.root / name)

    @property
    @reading
    def catalog(self) -> Catalog:
        return self._project.catalog

    @property
    @derived
    def redactor(self) -> Redactor:
        return Redactor.for_config(self.config)

    @property
    @reading
    def cases(self) -> Mapping[str, Case]:
        return self._project.cases.named

    @property
    @reading
    def actions(self) -> dict[str, Action]:
        return dict(self._project.actions)

    def action_of(self, evaluator: str) -> Action:
        return self._action_at(self.evaluators.definition(evaluator).processor.path)

    @reading
    def _action_at(self, path: str) -> Action:
        return self._project.actions.at(path)

    @reading
    def source_of(self, action: Action) -> ActionSource | None:
        if action.folder is None:
            return None
        chosen = self.settings.actions.get(action.name)
        return ActionSource.find(action.folder, chosen.engine if chosen else None)

    @reading
    def state_of(self, action: Action) -> ActionState:
        if source := self.source_of(action):
            digest = joint_hash(source.digest(), *map(file_hash, _imported_from_elsewhere(action, source)))
            return ActionState(action, source, digest, not is_current(source, action.component))
        return ActionState(action, None, None if action.supplied else file_hash(action.component), False)

    @property
    @derived
    def used_actions(self) -> tuple[ActionState, ...]:
        return tuple(map(self.state_of, dict.fromkeys(map(self.action_of, self.evaluators))))

    @property
    @reading
    def revision(self) -> str:
        """A hash of all that decides a call, so an edit that is undone brings the earlier revision back."""
        try:
            others = (
                self.root / SETTINGS_NAME,
                self.root / CATALOG_NAME,
                *rego_paths(self.root, self.config),
            )
            return joint_hash(
                self.config.document.text,
                *(f"{path.relative_to(self.root)} {file_hash(path)}" for path in others),
                *(each.digest for each in self.used_actions),
                self._recordings_replaced,
            )
        except (Error, OSError) as error:
            return joint_hash(error)

    def follow_recordings(self, *, are_ours: bool) -> None:
        """A run of ours knows what it recorded. Any other change to them makes a new revision."""
        if (now := self._recordings()) != self.recordings:
            self.recordings = now
            self._recordings_replaced += not are_ours

    @reading
    def _recordings(self) -> object:
        return {path: path.lstat().st_mtime_ns for path in self.root.glob(f"{recordings.FOLDER}/*")}

    def watched(self) -> Iterator[Path]:
        root, project = self.root, self._project
        yield from (root, root / "actions", *case_files(root / "cases"))
        yield from (project.file.path, root / SETTINGS_NAME, root / CATALOG_NAME)
        for folder in (root / "cases", root / recordings.FOLDER):
            yield from (folder, *folder.glob("**/"))
        with suppress(Error, OSError):
            yield from rego_paths(root, project.config)
        for action in project.actions.values():
            with suppress(Error, OSError):
                yield from action.inputs()
                if source := action.source:
                    yield from _imported_from_elsewhere(action, source)


def _imported_from_elsewhere(action: Action, source: ActionSource) -> list[Path]:
    record = BuildRecord.beside(action.component)
    names = {*(record.imports if record else ()), *imports_of(source)}
    return [source.root / name for name in sorted(names) if name.startswith("../")]
