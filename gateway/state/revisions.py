"""The numbered history of the evaluators, or of the action policy."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

from gateway.model import jsontext
from gateway.state import formats
from gateway.state.errors import Conflict
from gateway.state.mirror import Format

KEPT = 50

Origin = Literal["startup", "api"]


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    id: int
    created_at: str
    activated_at: str | None = None
    status: Literal["active", "superseded", "rejected"]
    checksum: str
    origin: Origin
    actor: str | None = None
    failure_reason: str | None = None


@dataclass(frozen=True, slots=True)
class Content:
    definitions: Any
    """A list of evaluators, or a policy, as JSON data."""
    components: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each processor path. Empty if rejected, or written by Wanaku."""

    @property
    def checksum(self) -> str:
        # Not canonical: the order of a schema's keys reaches the model in a correction prompt.
        return hashlib.sha256(jsontext.encode([self.definitions, self.components])).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Revision:
    metadata: Metadata
    content: Content


@dataclass(frozen=True, slots=True)
class Revisions:
    all: tuple[Revision, ...] = ()
    """Oldest first."""
    active_id: int | None = None
    next_id: int = 1
    loaded: str | None = None
    """The checksum of what the files held when they were last loaded."""

    def find(self, revision_id: int | None) -> Revision | None:
        return next((revision for revision in self.all if revision.metadata.id == revision_id), None)

    @property
    def active(self) -> Revision | None:
        return self.find(self.active_id)

    def expecting(self, expected: int | None) -> "Revisions":
        if expected is not None and expected != (current := self.active_id or 0):
            raise Conflict(f"expected active revision {expected}, but current is {current}")
        return self

    def activating(self, content: Content, origin: Origin) -> "Revisions":
        earlier = tuple(
            replace(revision, metadata=revision.metadata.model_copy(update={"status": "superseded"}))
            if revision.metadata.id == self.active_id
            else revision
            for revision in self.all
        )
        return replace(self, all=earlier, active_id=self.next_id)._adding(content, origin, None)

    def rejecting(self, definitions: Any, origin: Origin, reason: str) -> "Revisions":
        return self._adding(Content(definitions), origin, reason)

    def loading(self, content: Content, forced: bool = False) -> "Revisions":
        """The files win only if they have changed, so that a restart does not undo a hot update."""
        if self.active and self.loaded == content.checksum and not forced:
            return self
        unchanged = self.active and self.active.content.checksum == content.checksum
        return replace(self if unchanged else self.activating(content, "startup"), loaded=content.checksum)

    def _adding(self, content: Content, origin: Origin, failure: str | None) -> "Revisions":
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        metadata = Metadata(
            id=self.next_id,
            created_at=now,
            activated_at=now if failure is None else None,
            status="active" if failure is None else "rejected",
            checksum=content.checksum,
            origin=origin,
            failure_reason=failure,
        )
        revisions = (*self.all, Revision(metadata, content))
        spared = [revision for revision in revisions[:-KEPT] if revision.metadata.id == self.active_id]
        return replace(self, all=(*spared, *revisions[-KEPT:]), next_id=self.next_id + 1)


class _Item(BaseModel):
    metadata: Metadata
    evaluators: list[Any] | None = None
    policy: dict[str, Any] | None = None


class _Own(BaseModel):
    loaded: str | None = None
    components: dict[int, dict[str, Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]]] = {}


class _File(BaseModel):
    revisions: list[_Item]
    active_id: int | None = None
    next_id: int = 1
    workbench: _Own = _Own()


class RevisionsFormat(Format[Revisions]):
    empty = Revisions()

    def __init__(self, key: Literal["evaluators", "policy"]) -> None:
        self._key = key

    def parse(self, content: bytes) -> Revisions:
        file = formats.read(_File, content)
        revisions = tuple(
            Revision(
                item.metadata,
                Content(getattr(item, self._key), file.workbench.components.get(item.metadata.id, {})),
            )
            for item in file.revisions
        )
        ids = [revision.metadata.id for revision in revisions]
        if len(set(ids)) < len(ids):
            raise ValueError("two revisions have the same id")
        if file.active_id not in (None, *ids):
            raise ValueError(f"the active revision, {file.active_id}, is not in it")
        if any(revision.content.definitions is None for revision in revisions):
            raise ValueError(f"a revision has no '{self._key}'")
        next_id = max(file.next_id, max(ids, default=0) + 1)
        return Revisions(revisions, file.active_id, next_id, file.workbench.loaded)

    def dump(self, value: Revisions) -> bytes:
        items = [
            {"metadata": revision.metadata.model_dump(), self._key: revision.content.definitions}
            for revision in value.all
        ]
        components = {str(each.metadata.id): each.content.components for each in value.all}
        document = {"revisions": items, "active_id": value.active_id, "next_id": value.next_id}
        return jsontext.encode(formats.versioned(document, loaded=value.loaded, components=components))

    def components(self, value: Revisions) -> Iterable[str] | None:
        if self._key != "evaluators":
            return None
        return (sha256 for revision in value.all for sha256 in revision.content.components.values())
