"""Drafts go with an evaluator that is renamed, whether by the form, an undo, a cell or another editor."""

import json
from contextlib import suppress

from gateway.config import EvaluatorDefinition
from gateway.config.evaluators import ENGINE_TYPES
from gateway.model.errors import Error
from workbench.studio.documents import Documents
from workbench.studio.drafts import Drafts
from workbench.studio.files import Files


class Renames:
    def __init__(self, files: Files, drafts: Drafts, documents: Documents) -> None:
        self._files, self._drafts, self._documents = files, drafts, documents
        self._seen: dict[str, EvaluatorDefinition] = {}
        self._new_names: dict[str, str] = {}
        """By the old one, under which a keystroke may still be on its way."""

    def follow(self) -> dict[str, str]:
        """Returns the new name for each old one. A rename is a change of the name and of nothing else."""
        before, now = self._seen, {each.name: each for each in self._files.config.evaluators or ()}
        came = [name for name in now if name not in before]
        for old in (name for name in before if name not in now):
            if new := next((it for it in came if now[it].dump() | {"name": old} == before[old].dump()), None):
                came.remove(new)
                self._move(old, new)
                self._new_names[old] = new
        self._seen = now
        self._new_names = {old: new for old, new in self._new_names.items() if old not in now and new in now}
        return self._new_names

    def present_key(self, key: str) -> str:
        """A document's key, with the name that its evaluator has now."""
        kind, *parts = json.loads(key)
        with suppress(Error, OSError):  # The text must be kept whatever is broken.
            if parts and (new := self.follow().get(parts[0])):
                return json.dumps([kind, new, *parts[1:]])
        return key

    def has_drafts(self, name: str) -> bool:
        return bool(self._documents.drafts_of(name)) or any(map(self._drafts.get, _kept_keys(name)))

    def clear(self, name: str) -> None:
        """Set aside what a deleted evaluator left under that name."""
        for parts in self._documents.drafts_of(name):
            self._documents.drop(*parts)
        for key in _kept_keys(name):
            self._drop(key)

    def _move(self, old: str, new: str) -> None:
        """Another kernel may have done so already."""
        drafts = self._drafts
        for kind, _, *rest in self._documents.drafts_of(old):
            source, target = json.dumps([kind, old, *rest]), json.dumps([kind, new, *rest])
            if draft := drafts.get(source):
                self._documents.drop(kind, new, *rest)
                drafts.put(target, draft)
                drafts.put(source, None)
        for source, target in zip(_kept_keys(old), _kept_keys(new), strict=True):
            if (kept := drafts.get(source)) is not None:
                self._drop(target)
                drafts.put(target, kept)
                drafts.put(source, None)

    def _drop(self, key: str) -> None:
        if left := self._drafts.get(key):
            self._drafts.set_aside(key, str(left))
        self._drafts.put(key, None)


def _kept_keys(evaluator: str) -> list[str]:
    """Of the drafts that hold what it had before its engine was changed, and its variant under Compare."""
    kinds = ("history", "variant of", *(f"engine {engine}" for engine in ENGINE_TYPES))
    return [f"{kind} {evaluator}" for kind in kinds]
