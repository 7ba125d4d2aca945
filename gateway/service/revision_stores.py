"""The revisions of the evaluators or the action policy: checking, storing and rolling back."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gateway.config import parse_evaluators, parse_policy
from gateway.config.evaluators import evaluator_problems
from gateway.config.policy import ActionPolicy, policy_problems
from gateway.config.section import locate
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.service.config_files import ConfigFiles
from gateway.snapshot import Evaluator, compile_evaluators
from gateway.state import NotFound, State
from gateway.state.mirror import StoredValue
from gateway.state.revisions import Content, Revision, Revisions
from gateway.wasm import Component, load_component

T = TypeVar("T")


class Rejected(Error):
    """An update that is well formed and cannot work. It is stored as a rejected revision."""


@dataclass(frozen=True, slots=True)
class Prepared(Generic[T]):
    files: ConfigFiles
    content: Content
    compiled: T
    wasm: Mapping[str, bytes] = field(default_factory=dict)


class RevisionStore(Generic[T]):
    def __init__(self, document: StoredValue[Revisions]) -> None:
        self.document = document
        self._last: Prepared[T] | None = None

    def mistakes(self, definitions: Any, files: ConfigFiles) -> list[Problem]:
        """What is wrong before anything is compiled."""
        raise NotImplementedError

    def missing(self, revision_id: int | None) -> str:
        raise NotImplementedError

    async def _compile(self, content: Content, files: ConfigFiles) -> Prepared[T]:
        raise NotImplementedError

    async def prepare(self, content: Content, files: ConfigFiles) -> Prepared[T]:
        """Raises InvalidInput. A component that `content` has no hash for is read from its file."""
        if self._last and self._last.files is files and self._last.content.checksum == content.checksum:
            return self._last
        prepared = self._last = await self._compile(content, files)
        return prepared

    def revision(self, revision_id: int | None = None) -> Revision:
        """The active one, unless another is named."""
        revisions = self.document.value
        if not (found := revisions.active if revision_id is None else revisions.find(revision_id)):
            raise NotFound(self.missing(revision_id))
        return found

    async def activate(self, content: Content, expected: int | None, files: ConfigFiles) -> Revision:
        try:
            if mistakes := self.mistakes(content.definitions, files):
                expected = None  # These outrank a stale `expected_revision`; what fails to compile does not.
                raise InvalidInput(mistakes)
            prepared = await self.prepare(content, files)
        except InvalidInput as error:
            reason = "; ".join(map(self._explain, error.problems))
            await self.document.update(
                lambda old: old.expecting(expected).rejecting(content.definitions, "api", reason)
            )
            raise Rejected(f"configuration rejected: {reason}") from None
        new = await self.document.update(
            lambda old: old.expecting(expected).activating(prepared.content, "api"), prepared.wasm
        )
        return new.all[-1]

    def _explain(self, problem: Problem) -> str:
        return str(problem)


class PolicyStore(RevisionStore[ActionPolicy]):
    def mistakes(self, definitions: Any, files: ConfigFiles) -> list[Problem]:
        return locate(policy_problems(parse_policy(definitions)))

    def missing(self, revision_id: int | None) -> str:
        return "no action policy revision found"

    async def _compile(self, content: Content, files: ConfigFiles) -> Prepared[ActionPolicy]:
        if mistakes := self.mistakes(content.definitions, files):
            raise InvalidInput(mistakes)
        return Prepared(files, content, parse_policy(content.definitions))


class EvaluatorStore(RevisionStore[tuple[Evaluator, ...]]):
    def __init__(self, state: State) -> None:
        super().__init__(state.evaluators)
        self._storage = state.storage

    def mistakes(self, definitions: Any, files: ConfigFiles) -> list[Problem]:
        return locate(evaluator_problems(parse_evaluators(definitions), files.config.connections))

    def missing(self, revision_id: int | None) -> str:
        return "no active revision" if revision_id is None else f"revision {revision_id} not found"

    def _explain(self, problem: Problem) -> str:
        return problem.message  # It names its evaluator.

    async def _compile(self, content: Content, files: ConfigFiles) -> Prepared[tuple[Evaluator, ...]]:
        kept = await self._kept(content.components.values())
        loaded: dict[str, Component] = {}

        def load(path: str) -> Component:
            if path not in loaded:
                sha256 = content.components.get(path, "")
                wasm = kept.get(sha256) or files.component(path)
                if sha256 and not _hashes_to(wasm, sha256):
                    raise Error(
                        "the revision's copy of it is lost or damaged, and the file has changed since."
                    )
                loaded[path] = load_component(wasm)
            return loaded[path]

        definitions = parse_evaluators(content.definitions)
        config = files.config
        source = (config.document, config.evaluators_at) if definitions == config.evaluators else ()
        evaluators = await asyncio.to_thread(
            lambda: compile_evaluators(definitions, config.connections, files.settings, load, *source)
        )
        hashes = {path: component.sha256 for path, component in loaded.items()}
        wasm = {component.sha256: component.wasm for component in loaded.values()}
        return Prepared(files, Content(content.definitions, hashes), evaluators, wasm)

    async def component(self, sha256: str) -> bytes:
        is_named = any(sha256 in each.content.components.values() for each in self.document.value.all)
        if not (is_named and (kept := await self._kept([sha256]))):
            raise NotFound(f"component not found: {sha256}")
        return kept[sha256]

    async def _kept(self, hashes: Iterable[str]) -> dict[str, bytes]:
        found = {each: self.document.held.get(each) or await self._storage.component(each) for each in hashes}
        return {sha256: wasm for sha256, wasm in found.items() if wasm and _hashes_to(wasm, sha256)}


def _hashes_to(wasm: bytes, sha256: str) -> bool:
    return hashlib.sha256(wasm).hexdigest() == sha256
