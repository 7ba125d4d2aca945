"""Which revisions are in force: at startup, after an edit, and after an update on any replica."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.config import ActionPolicy
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.reasons import Reason
from gateway.service.config_files import ConfigFiles
from gateway.service.revision_stores import EvaluatorStore, PolicyStore, Prepared, RevisionStore
from gateway.snapshot import Snapshot
from gateway.state import State, Unavailable
from gateway.state.revisions import Content, Revision

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25


class _Fault(NamedTuple):
    """Why the files gave no usable rules at startup. It holds until another revision is active."""

    revision: int | None
    reason: Reason
    detail: str


class _InForce(NamedTuple):
    revision: int | None
    compiled: Any = None
    fault: _Fault | None = None


class ActiveConfig:
    def __init__(self, state: State, files: ConfigFiles, on_change: Callable[[], None]) -> None:
        self.files = files
        self.evaluators = EvaluatorStore(state)
        self.policies = PolicyStore(state.policies)
        self.snapshot = Snapshot(files.config.governance, invalid=Reason.CONFIGURATION_INVALID)
        self.problem: str | None = None
        """What makes the evaluators invalid."""
        self._state = state
        self._on_change = on_change
        self._faults: dict[RevisionStore[Any], _Fault] = {}
        self._loaded: dict[RevisionStore[Any], str] = {}
        """The checksum of what this process last took from its files."""
        self._installed: object = None
        self._stale = asyncio.Event()
        self._turn = asyncio.Lock()

    async def start(self) -> None:
        """Raises Error if the evaluators are invalid, unless `evaluator_startup_failure` is `deny`."""
        config = self.files.config
        plans = []
        if problems := config.connection_problems:
            self._fail(self.evaluators, Reason.CONNECTION_CONFIGURATION_INVALID, problems)
        else:
            try:
                plans.append((self.evaluators, await self._plan_evaluators(self.files)))
            except InvalidInput as error:
                self._fail(self.evaluators, Reason.CONFIGURATION_INVALID, list(error.problems))
        if (fault := self._faults.get(self.evaluators)) and config.evaluator_startup_failure == "abort":
            raise Error(f"evaluator startup failed: {fault.reason.short}\n{fault.detail}")

        if not config.policy_problems:
            await self._store(self.policies, await self._plan_policy(self.files))
        elif stored := self.policies.document.value.active_id:
            detail = InvalidInput(config.policy_problems)
            log.error("The action policy is invalid, so stored revision %s stays.\n%s", stored, detail)
        else:
            self._fail(self.policies, Reason.POLICY_INVALID, config.policy_problems)
        for store, plan in plans:
            await self._store(store, plan)
        await self.install()
        for section, written, revision in (
            ("evaluators", config.evaluators, self.snapshot.evaluator_revision),
            ("action_policy", config.action_policy, self.snapshot.policy_revision),
        ):
            if written is None and revision:
                log.warning("The file has no '%s', so stored revision %s is in force.", section, revision)

    def _fail(self, store: RevisionStore[Any], reason: Reason, problems: list[Problem]) -> None:
        self._faults[store] = _Fault(store.document.value.active_id, reason, str(InvalidInput(problems)))

    async def reload(self, files: ConfigFiles) -> list[str]:
        """Names the sections that got a new revision. Raises InvalidInput with nothing changed."""
        if problems := [*files.config.connection_problems, *files.config.policy_problems]:
            raise InvalidInput([*problems, *files.config.evaluator_problems])
        await self._state.mirror.catch_up()
        evaluators, policy = await self._plan_evaluators(files), await self._plan_policy(files)
        # Held throughout, so that no request meets half of an edit.
        async with self._turn:
            changed = {
                "evaluators": await self._store(self.evaluators, evaluators),
                "action_policy": await self._store(self.policies, policy),
            }
            self.files = files
            self._faults.clear()
        await self.install()
        return [section for section, is_new in changed.items() if is_new]

    async def _plan_evaluators(self, files: ConfigFiles) -> Prepared[Any] | None:
        config = files.config
        if config.evaluator_problems:
            raise InvalidInput(config.evaluator_problems)
        # A section that an edit deletes is emptied. One that was never there leaves the stored revision.
        unwritten = config.evaluators is None and self.files.config.evaluators is None
        listed = None if unwritten else [each.dump() for each in config.evaluators or ()]
        return await self._plan(self.evaluators, listed, files)

    async def _plan_policy(self, files: ConfigFiles) -> Prepared[Any] | None:
        policy = files.config.action_policy or (self.files.config.action_policy and ActionPolicy())
        return await self._plan(self.policies, policy and policy.dump(), files)

    async def _plan(
        self, store: RevisionStore[Any], definitions: Any, files: ConfigFiles
    ) -> Prepared[Any] | None:
        """What to take from the files, if anything. Raises InvalidInput if the outcome would be invalid."""
        revisions = store.document.value
        if definitions is not None:
            prepared = await store.prepare(Content(definitions), files)
            # A replica whose files have not changed must not undo the edit that another has loaded.
            seen = (self._loaded.get(store), revisions.loaded)
            if files.forced or not revisions.active or prepared.content.checksum not in seen:
                return prepared
            self._loaded[store] = prepared.content.checksum
        if revisions.active and store is self.evaluators:
            try:
                await store.prepare(revisions.active.content, files)
            except InvalidInput as error:
                where = f"stored revision {revisions.active_id}"
                raise InvalidInput(Problem(each.message, where) for each in error.problems) from None
        return None

    async def _store(self, store: RevisionStore[Any], plan: Prepared[Any] | None) -> bool:
        before = store.document.value.active_id
        if plan:
            await store.document.update(lambda old: old.loading(plan.content, plan.files.forced), plan.wasm)
            self._loaded[store] = plan.content.checksum
        return store.document.value.active_id != before

    async def update(self, store: RevisionStore[Any], content: Content, expected: int | None) -> Revision:
        """Once this returns, the revision is stored, and this replica judges by it or a later one."""
        revision = await store.activate(content, expected, self.files)
        await self.install()
        return revision

    def notice(self) -> None:
        if self._wanted() != self._installed:
            self._stale.set()

    def _wanted(self) -> object:
        active = (store.document.value.active for store in (self.evaluators, self.policies))
        return self.files, [each and (each.metadata.id, each.metadata.checksum) for each in active]

    async def follow(self) -> None:
        """Install what other replicas activate, until cancelled."""
        while True:
            await self._stale.wait()
            try:
                await self.install()
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not install the active revisions.")
                await asyncio.sleep(_RETRY_SECONDS)

    async def install(self) -> None:
        async with self._turn:
            if (wanted := self._wanted()) != self._installed:
                evaluators, policy = (
                    await self._in_force(self.evaluators),
                    await self._in_force(self.policies),
                )
                self.snapshot = Snapshot(
                    governance=self.files.config.governance,
                    policy=policy.compiled,
                    evaluators=evaluators.compiled or (),
                    invalid=evaluators.fault and evaluators.fault.reason,
                    policy_invalid=policy.fault is not None,
                    evaluator_revision=evaluators.revision,
                    policy_revision=policy.revision,
                )
                self.problem = evaluators.fault and evaluators.fault.detail
                self._installed = wanted
                for fault in filter(None, (evaluators.fault, policy.fault)):
                    log.error("Running with invalid rules (%s).\n%s", fault.reason.short, fault.detail)
                self._on_change()
            if self._wanted() == self._installed:
                self._stale.clear()

    async def _in_force(self, store: RevisionStore[Any]) -> _InForce:
        revisions = store.document.value
        if (fault := self._faults.get(store)) and fault.revision == revisions.active_id:
            return _InForce(None, fault=fault)
        if not revisions.active:
            return _InForce(None)
        try:
            prepared = await store.prepare(revisions.active.content, self.files)
        except InvalidInput as error:
            # Such as a connection that this replica lacks. Keeping the old rules would hide that.
            reason = Reason.POLICY_INVALID if store is self.policies else Reason.CONFIGURATION_INVALID
            return _InForce(revisions.active_id, fault=_Fault(revisions.active_id, reason, str(error)))
        store.document.held = prepared.wasm
        return _InForce(revisions.active_id, prepared.compiled)
