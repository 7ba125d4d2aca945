"""The numbered history of the gate.

Wanaku's route for evaluators shows these revisions. Its route for action policies numbers the changes to that
one part, so those have a list of their own here. One write changes both.
"""

import hashlib
import time
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from gateway.gate import Gate
from gateway.model import jsontext
from gateway.state.errors import Conflict

KEPT = 50
"""Of those that ran, and again of those that were rejected."""
NO_RULES: dict[str, Any] = {"rules": []}

Origin = Literal["startup", "api"]
Part = Literal["evaluators", "policy"]
"""What the management API can replace by itself."""
HotPart = Part | Literal["pins"]
"""And what it can change."""


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    id: int
    created_at: str
    activated_at: str | None = None
    status: Literal["active", "superseded", "rejected"]
    checksum: str
    """For a whole gate, its hash."""
    origin: Origin
    actor: str | None = None
    failure_reason: str | None = None


@dataclass(frozen=True, slots=True)
class Revision:
    metadata: Metadata
    gate: Gate
    hot: frozenset[HotPart] = frozenset()
    """The parts that came through the API. They stay until the files change that same part."""


def checksum(gate: Gate, part: Part) -> str:
    content = [gate.evaluators, gate.components] if part == "evaluators" else [gate.policy or NO_RULES, {}]
    return hashlib.sha256(jsontext.encode(content)).hexdigest()[:16]


def with_part(gate: Gate, part: Part, source: Gate) -> Gate:
    return gate.with_evaluators_of(source) if part == "evaluators" else replace(gate, policy=source.policy)


@dataclass(frozen=True, slots=True)
class RevisionList:
    part: Part
    all: tuple[Revision, ...] = ()
    """Oldest first."""
    active_id: int | None = None
    next_id: int = 1

    def find(self, revision_id: int | None) -> Revision | None:
        return next((revision for revision in self.all if revision.metadata.id == revision_id), None)

    @property
    def active(self) -> Revision | None:
        return self.find(self.active_id)

    def expect(self, expected: int | None, since: int | None = None) -> None:
        """`since` is the oldest revision that will also do."""
        current = self.active_id or 0
        if expected is not None and not (current if since is None else since) <= expected <= current:
            raise Conflict(f"expected active revision {expected}, but current is {current}")

    def activating(self, gate: Gate, origin: Origin, hot: frozenset[HotPart] = frozenset()) -> "RevisionList":
        superseded = self.active and self.active.metadata.model_copy(update={"status": "superseded"})
        earlier = self.amending(metadata=superseded)
        return replace(earlier, active_id=self.next_id)._adding(gate, origin, hot, None)

    def rejecting(self, gate: Gate, reason: str) -> "RevisionList":
        return self._adding(
            with_part(Gate(), self.part, replace(gate, components={})), "api", frozenset(), reason
        )

    def amending(self, **changes: Any) -> "RevisionList":
        """The active revision changes in place."""
        active = self.active
        return replace(
            self, all=tuple(replace(each, **changes) if each is active else each for each in self.all)
        )

    def _adding(
        self, gate: Gate, origin: Origin, hot: frozenset[HotPart], failure: str | None
    ) -> "RevisionList":
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        metadata = Metadata(
            id=self.next_id,
            created_at=now,
            activated_at=now if failure is None else None,
            status="active" if failure is None else "rejected",
            checksum=gate.sha256 if gate.is_whole else checksum(gate, self.part),
            origin=origin,
            failure_reason=failure,
        )
        revisions = (*self.all, Revision(metadata, gate, hot))
        alike = [each for each in revisions if (each.metadata.status == "rejected") == (failure is not None)]
        dropped = {each.metadata.id for each in alike[:-KEPT]}
        kept = tuple(each for each in revisions if each.metadata.id not in dropped)
        return replace(self, all=kept, next_id=self.next_id + 1)


class Loaded(NamedTuple):
    """What the files held when they were last loaded. A part's checksum is None if its section was absent."""

    evaluators: str | None = None
    policy: str | None = None
    gate: str | None = None
    pins: str | None = None


@dataclass(frozen=True, slots=True)
class Revisions:
    gates: RevisionList = RevisionList("evaluators")
    policies: RevisionList = RevisionList("policy")
    loaded: Loaded = Loaded()  # noqa: RUF009
    evaluators_since: int = 0
    """The revision that last set the evaluators."""
    lacks_policies: bool = True
    """Format version 1 and Wanaku keep them in a document of their own, which is yet to be taken in."""

    def of(self, part: Part) -> RevisionList:
        return self.gates if part == "evaluators" else self.policies

    @property
    def hot(self) -> frozenset[HotPart]:
        if active := self.gates.active:
            return active.hot
        return frozenset(["policy"] if self.policies.active else [])

    @property
    def overrides_files(self) -> bool:
        """Whether a rollback or a hot update has replaced the gate that was last loaded from the files."""
        active = self.gates.active
        return bool(active and self.loaded.gate and active.gate.sha256 != self.loaded.gate)

    def activating(
        self, gate: Gate, origin: Origin, hot: frozenset[HotPart], sets: Part | None = None
    ) -> "Revisions":
        """`sets` is a part that counts as new even if it is the same as before."""
        policies, before = self.policies, self.gates.active.gate if self.gates.active else Gate()
        in_force = policies.active.gate if policies.active else Gate()
        is_first = gate.policy is not None and not policies.active
        if sets == "policy" or is_first or checksum(gate, "policy") != checksum(in_force, "policy"):
            policies = policies.activating(Gate(policy=gate.policy or NO_RULES), origin)
        is_new = sets == "evaluators" or checksum(gate, "evaluators") != checksum(before, "evaluators")
        since = self.gates.next_id if is_new else self.evaluators_since
        return replace(
            self, gates=self.gates.activating(gate, origin, hot), policies=policies, evaluators_since=since
        )

    def rejecting(self, part: Part, gate: Gate, reason: str) -> "Revisions":
        rejected = self.of(part).rejecting(gate, reason)
        return replace(self, gates=rejected) if part == "evaluators" else replace(self, policies=rejected)

    def kept_under(self, files: Gate, loaded: Loaded) -> tuple[Gate, frozenset[HotPart]]:
        """The files' gate, with each hot update whose section they have not changed."""
        hot = set[HotPart]()
        for part in self.hot:
            now, before = getattr(loaded, part), getattr(self.loaded, part)
            if part == "pins":
                if now and now == before and (active := self.gates.active):
                    files = replace(files, pins=active.gate.pins)
                    hot.add(part)
            elif (now == before or (now is None and before == checksum(Gate(), part))) and (
                active := self.of(part).active
            ):
                files = with_part(files, part, active.gate)
                hot.add(part)
        return files, frozenset(hot)

    def loading(self, files: Gate, loaded: Loaded, forced: bool) -> "Revisions":
        """The files win only if they have changed, so that a restart undoes no hot update and no rollback."""
        active = self.gates.active
        if active and loaded == self.loaded and not forced:
            return self
        gate, hot = (files, frozenset[HotPart]()) if forced else self.kept_under(files, loaded)
        if active and active.gate.sha256 == gate.sha256 and (gate.policy is None or self.policies.active):
            # Such as a component that has moved, or the name of a key's variable.
            return replace(self, gates=self.gates.amending(gate=gate, hot=hot), loaded=loaded)
        return replace(self.activating(gate, "startup", hot), loaded=loaded)

    def taking_in(self, policies: RevisionList, policy_loaded: str | None, files: Gate) -> "Revisions":
        """The migration. The active revision keeps its id, and is made whole with what has run beside it."""
        loaded = self.loaded._replace(policy=policy_loaded)
        migrated = replace(self, policies=policies, loaded=loaded, lacks_policies=False)
        if not (active := self.gates.active):
            return migrated
        policy = policies.active.gate.policy if policies.active else None
        gate = replace(files.with_evaluators_of(active.gate), policy=policy)
        parts: list[Part] = ["evaluators"] if policy is None else ["evaluators", "policy"]
        hot = frozenset(part for part in parts if checksum(gate, part) != getattr(loaded, part))
        return replace(
            migrated, gates=self.gates.amending(gate=gate, hot=hot), evaluators_since=active.metadata.id
        )
