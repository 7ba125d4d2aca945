"""A project's actions: sources under `actions/NAME/`, and the components that evaluators name."""

import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

from gateway.config import Config, load_settings
from gateway.config.yamltext import read_text
from gateway.files import SCRATCH, prepare_scratch, write_atomic
from gateway.model.errors import Error, UnknownName, suggest
from workbench import bridge, resources
from workbench.build import ActionSource, Build, build, entry_name, is_current
from workbench.build.hashing import file_hash
from workbench.build.progress import Progress
from workbench.build.record import BuildRecord
from workbench.project.history import History

BUNDLED = ("safety-review", "assembly-filter", "opa-allow", "decision")
CHECKSUMS = "SHA256SUMS"
"""The file that marks a folder as an export."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_SUFFIX = "_action.wasm"
# Bundled components of earlier releases that have been mended since: the curator of 0.1.0.
_SUPERSEDED = frozenset({"26e4df44abc802f2e0bd56feded04253d0546479d74570ab40f2030748277207"})


def component_path(name: str) -> str:
    return f"actions/dist/{name.replace('-', '_')}{_SUFFIX}"


@dataclass(frozen=True)
class Action:
    name: str
    path: str
    """The component, as `processor.path` names it."""
    root: Path
    folder: Path | None = None
    """Its source, if the project has it."""
    history: History | None = field(default=None, compare=False)

    @property
    def component(self) -> Path:
        return self.root / self.path

    @property
    def bundled(self) -> bool:
        return self.folder is None and self.name in BUNDLED

    @property
    def superseded(self) -> bool:
        """Whether it is an earlier release's copy of a bundled action. An export stays as it was tested."""
        is_old = self.bundled and file_hash(self.component) in _SUPERSEDED
        return is_old and not (self.root / CHECKSUMS).exists()

    @property
    def supplied(self) -> bool:
        """Whether it is today's bundled component, or will be after a build, and not the user's own file."""
        return self.bundled and (self.stale or file_hash(self.component) == file_hash(self._original))

    @property
    def _original(self) -> Path:
        return resources.ACTIONS / "dist" / self.component.name

    @property
    def source(self) -> ActionSource | None:
        if self.folder is None:
            return None
        chosen = load_settings(self.root).actions.get(self.name)
        return ActionSource.find(self.folder, chosen.engine if chosen else None)

    @property
    def text(self) -> str | None:
        """The file that defines `evaluate`."""
        if not (source := self.source):
            return None
        read = partial(_text_at, source.entry)
        return (
            self.history.reads.note(source.entry, _source_of(self.name), read)
            if self.history is not None
            else read()
        )

    @property
    def stale(self) -> bool:
        if source := self.source:
            return not is_current(source, self.component)
        return self.superseded or not self.component.exists()

    def inputs(self) -> Iterator[Path]:
        """What to watch for an edit. A folder stands for the files that may be added to it."""
        yield from filter(None, (self.component, self.folder))
        if source := self.source:
            yield from (path for file in source.files() for path in (file, file.parent))
            if record := BuildRecord.beside(self.component):
                yield from (source.root / name for name in record.imports)

    def build(self, progress: Progress | None = None) -> Build | None:
        """None if there is no source to build."""
        return bridge.wait(self.abuild(progress))

    async def abuild(self, progress: Progress | None = None) -> Build | None:
        if not (self.root / SCRATCH).is_dir() and self.stale:  # As in a fresh clone.
            with suppress(OSError):
                prepare_scratch(self.root)
        if source := self.source:
            return await build(source, self.component, progress)
        if self.bundled and self.stale:
            write_atomic(self.component, self._original.read_bytes())
        return None

    def __repr__(self) -> str:
        kind = source.language if (source := self.source) else "bundled" if self.bundled else "prebuilt"
        return f"{self.name} ({kind}{', not built yet' if self.stale else ''}): {self.path}"


def _source_of(name: str) -> str:
    return f"the source of the action {name}"


def _text_at(entry: Path) -> str | None:
    return read_text(entry) if entry.exists() else None


class Actions(Mapping[str, Action]):
    """The project's own by name, then the bundled ones."""

    def __init__(self, root: Path, history: History | None = None) -> None:
        self._root, self._history = root, History(root) if history is None else history

    def _folders(self) -> dict[str, Path]:
        folders = sorted(self._root.glob("actions/*/"))
        return {
            folder.name: folder
            for folder in folders
            if _NAME.fullmatch(folder.name) and folder.name not in ("dist", "target", "node_modules")
        }

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._folders(), *BUNDLED]))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __getitem__(self, name: str) -> Action:
        folders = self._folders()
        if name not in folders and name not in BUNDLED:
            raise UnknownName(f"There is no action named '{name}'.{suggest(str(name), self)}")
        return Action(name, component_path(name), self._root, folders.get(name), self._history)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))

    def at(self, path: str) -> Action:
        """The action behind a `processor.path`."""
        component = (self._root / path).resolve()
        for name, folder in self._folders().items():
            if component == (self._root / component_path(name)).resolve():
                return Action(name, path, self._root, folder, self._history)
        if component.parent in ((self._root / place).resolve() for place in ("evaluators", "actions/dist")):
            for name in BUNDLED:
                if component.name == PurePath(component_path(name)).name:
                    return Action(name, path, self._root)
        return Action(component.name, path, self._root)

    def named_in(self, config: Config) -> dict[str, Action]:
        """Those that the evaluators use, by processor path."""
        return {each.processor.path: self.at(each.processor.path) for each in config.evaluators or ()}

    def resolve(self, action: Action | str | PurePath) -> Action:
        """From an Action, its name, or a component's path (a relative one starts at the project)."""
        if isinstance(action, Action):
            return action if action.root == self._root else self.at(str(action.component))
        if not str(action).endswith((".wasm", ".wat")):
            return self[str(action)]
        found = self.at(PurePath(action).as_posix())
        if not (found.folder or found.bundled or found.component.is_file()):
            raise Error(f"There is no component at {found.component}.")
        return found

    def put(
        self,
        name: str,
        *,
        js: str | None = None,
        ts: str | None = None,
        rust: str | None = None,
        python: str | None = None,
    ) -> Action:
        """Save an action's source. It is built when it is next needed."""
        given = {"js": js, "ts": ts, "rust": rust, "python": python}
        sources = [(language, text) for language, text in given.items() if text is not None]
        if len(sources) != 1 or not isinstance(sources[0][1], str):
            raise Error("Give the source text in exactly one of js=, ts=, rust= and python=.")
        [(language, text)] = sources
        self._check_name(name)
        folder = self._root / "actions" / name
        with self._history.step(f"Save the action {name}"):
            earlier = self._source(name)
            is_same_language = earlier is not None and earlier.language == language
            entry = earlier.entry if earlier and is_same_language else folder / entry_name(language)
            old_entry = earlier.entry if earlier else entry
            if self._history.accepts(old_entry, _source_of(name), lambda: self._source_text(name), text):
                if earlier and not is_same_language:
                    self._set_aside(name, earlier)
                self._history.write(entry, text)
        return self[name]

    def _source(self, name: str) -> ActionSource | None:
        folder = self._root / "actions" / name
        return self[name].source if folder.is_dir() and any(folder.iterdir()) else None

    def _source_text(self, name: str) -> str | None:
        return read_text(source.entry) if (source := self._source(name)) else None

    def _set_aside(self, name: str, source: ActionSource) -> None:
        """One action has one language. What was there is moved away, and its authored files can be undone."""
        folder = self._root / "actions" / name
        shelf = self._root / ".workbench" / "replaced" / f"{name}-{time.time_ns()}"
        for file in source.files():
            (copy := shelf / source.name_of(file)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
            self._history.delete(folder / source.name_of(file))
        if folder.is_dir() and not folder.is_symlink():  # What tools put there, such as `node_modules`.
            folder.rename(shelf / ".generated")

    def _check_name(self, name: str) -> None:
        if not _NAME.fullmatch(name) or name.lower() in ("dist", "target", "node_modules"):
            raise Error(f"'{name}' cannot name an action. Use up to 64 letters, digits, '-' and '_'.")
        for other in self:
            if other != name and component_path(other).lower() == component_path(name).lower():
                raise Error(f"'{name}' would be built into the same file as '{other}'. Choose another name.")
