"""Which revision is in force: at startup, after an edit, and after an update on any replica."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gateway.config import parse_evaluators, parse_policy
from gateway.config.evaluators import evaluator_problems, hidden_evaluators
from gateway.config.policy import policy_problems
from gateway.config.section import locate
from gateway.gaps import gaps
from gateway.gate import Gate
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.pins import Pins
from gateway.model.reasons import Reason
from gateway.service.compiling import CompiledGate, GateCompiler, Prepare
from gateway.service.config_files import ConfigFiles
from gateway.snapshot import Snapshot
from gateway.state import State, Unavailable
from gateway.state.revisions import Loaded, Part, Revision, Revisions, checksum, with_part

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25
_Change = Callable[[Revisions], Revisions]


class Rejected(Error):
    """An update that is well formed and cannot work. It is stored as a rejected revision."""


class _Overtaken(Exception):
    """Another update came first, so the gate that this one was made from is no longer in force."""


class _Fault(NamedTuple):
    """Why the files gave no usable evaluators at startup. It holds until others are set."""

    evaluators_since: int
    reason: Reason
    detail: str


class ActiveConfig:
    def __init__(
        self, state: State, files: ConfigFiles, on_change: Callable[[], None], prepare: Prepare
    ) -> None:
        self.files = files
        self.compiler = GateCompiler(state, prepare)
        self.gate = files.gate({})
        """What the snapshot was made from."""
        self.snapshot = Snapshot(files.config.governance, invalid=Reason.CONFIGURATION_INVALID)
        self.problem: str | None = None
        """What makes the evaluators invalid."""
        self._state, self._stored = state, state.revisions
        self._on_change = on_change
        self._fault: _Fault | None = None
        self._lacks_policy = False
        """The files' policy was invalid at startup, and no other was stored."""
        self._unstored: tuple[int | None, Gate] = None, self.gate
        """What is in force while that revision is the active one, if the files were not stored at startup."""
        self._loaded: Loaded | None = None
        """What this process last took from its files."""
        self._installed: object = None
        self._stale = asyncio.Event()
        self._kept_up: object = None
        self._turn = asyncio.Lock()

    async def start(self, resume: bool = False) -> None:
        """Raises Error if the evaluators are invalid, unless `evaluator_startup_failure` is `deny`."""
        files, config = self.files, self.files.config
        await self._state.claim(files.path)
        revisions = self._migrated(self._stored.value)
        if config.policy_problems:
            self._lacks_policy = not revisions.policies.active
            fate = "on_failure decides" if self._lacks_policy else "the stored one stays"
            log.error("The action policy is invalid, so %s.\n%s", fate, InvalidInput(config.policy_problems))

        problems, reason = config.connection_problems, Reason.CONNECTION_CONFIGURATION_INVALID
        if not problems:
            try:
                load, compiled = await self._plan(files, revisions, resume and revisions.overrides_files)
            except InvalidInput as error:
                problems, reason = list(error.problems), Reason.CONFIGURATION_INVALID
        if problems and config.evaluator_startup_failure == "abort":
            raise Error(f"evaluator startup failed: {reason.short}\n{InvalidInput(problems)}")
        is_empty = config.evaluators is None and config.action_policy is None and not files.pins
        if problems:
            # Nothing is stored, or one replica's broken files would break the others.
            self._fault = _Fault(revisions.evaluators_since, reason, str(InvalidInput(problems)))
            self._unstored = revisions.gates.active_id, self._while_invalid(revisions)
            await self._stored.update(self._migrated)
        elif is_empty and not (revisions.gates.active or revisions.policies.active or files.forced):
            await self._stored.update(self._migrated)  # As on Wanaku, the first update is then revision 1.
        else:
            await self._stored.update(lambda old: load(self._migrated(old)), compiled.wasm)
        await self.install()
        for part in self._stored.value.hot:
            log.warning("The %s came through the management API, and not from the files.", part)

    def _while_invalid(self, revisions: Revisions) -> Gate:
        """The stored gate, if there is one, with the files' new connections for an update that mends it."""
        if not (active := revisions.gates.active):
            gate, _ = revisions.kept_under(*self._files_gate(self.files, self.gate, revisions))
            return gate.with_evaluators_of(Gate())
        known = {(each["engine"], each["name"]) for each in active.gate.connections}
        added = [each for each in self.gate.connections if (each["engine"], each["name"]) not in known]
        return replace(active.gate, connections=[*active.gate.connections, *added])

    def _migrated(self, old: Revisions) -> Revisions:
        return old.taking_in(*self._state.separate_policies, self.gate) if old.lacks_policies else old

    async def reload(self, files: ConfigFiles) -> list[str]:
        """Names the sections of the gate that changed. Raises InvalidInput with nothing changed."""
        if problems := [*files.config.connection_problems, *files.config.policy_problems]:
            raise InvalidInput([*problems, *files.config.evaluator_problems])
        await self._state.mirror.catch_up()
        before, seen = self.gate, self._loaded
        load, compiled = await self._plan(files, self._stored.value)
        async with self._turn:
            try:
                await self._stored.update(load, compiled.wasm)
            except Error:
                self._loaded = seen
                raise
            self.files, self._fault, self._lacks_policy = files, None, False
            if self._stored.value.gates.active:
                self._unstored = None, self.gate
        await self.install()
        return before.changed_sections(self.gate)

    async def _plan(
        self, files: ConfigFiles, revisions: Revisions, keeps_active: bool = False
    ) -> tuple[_Change, CompiledGate]:
        """How the files change the revisions. Raises InvalidInput if they or the outcome would be invalid."""
        config = files.config
        if config.evaluator_problems:
            raise InvalidInput(config.evaluator_problems)
        written, _ = self._files_gate(files, files.gate({}), revisions)
        compiled = await self.compiler.compile(written, files)
        gate, loaded = self._files_gate(files, compiled.gate, revisions)
        # A replica whose files have not changed must not undo the edit that another has loaded.
        is_news = not keeps_active and (files.forced or loaded != self._loaded)

        def load(old: Revisions) -> Revisions:
            return old.loading(gate, loaded, files.forced) if is_news else old

        before, after = revisions.gates.active, load(revisions).gates.active
        is_deployed = after and not (before and before.gate.evaluators == after.gate.evaluators)
        if is_deployed and (hidden := config.hidden_problems):
            raise InvalidInput(hidden)
        if after and after.gate != gate:
            try:
                await self.compiler.compile(after.gate, files)
            except InvalidInput as error:
                where = f"stored revision {revisions.gates.active_id}"
                raise InvalidInput(Problem(each.message, where) for each in error.problems) from None
        self._loaded = loaded
        return load, compiled

    @staticmethod
    def _files_gate(files: ConfigFiles, gate: Gate, revisions: Revisions) -> tuple[Gate, Loaded]:
        config = files.config
        policy = None if config.action_policy is None else checksum(gate, "policy")
        if config.policy_problems:
            stored = revisions.policies.active
            gate, policy = (
                replace(gate, policy=stored.gate.policy if stored else None),
                revisions.loaded.policy,
            )
        evaluators = None if config.evaluators is None else checksum(gate, "evaluators")
        return gate, Loaded(evaluators, policy, gate.sha256, gate.pins)

    def _in_force(self, revisions: Revisions) -> Gate:
        active = revisions.gates.active
        return active.gate if active and revisions.gates.active_id != self._unstored[0] else self._unstored[1]

    async def update(
        self, part: Part, new: Gate, expected: int | None, *, is_rollback: bool = False
    ) -> Revision:
        """Replace that part of the gate with the one in `new`, or all of it if `new` is whole.

        Once this returns, the revision is stored, and this replica judges by it or a later one.
        """
        while True:
            try:
                revisions = await self._activate(part, new, expected, is_rollback)
            except _Overtaken:
                continue
            await self.install()
            return revisions.of(part).all[-1]

    async def repin(self, change: Callable[[Pins], Pins]) -> int | None:
        """Change the pins in force, as a new revision. They stay until tools.json changes."""
        while True:
            await self.install()
            base = self._stored.value
            if self._wanted() != self._installed:
                continue
            if not (old := self.snapshot.pins):
                raise Rejected("the gate no longer pins its tools")
            pins = change(old)
            try:
                compiled = await self.compiler.compile(
                    replace(self._in_force(base), pins=pins.sha256), self.files, pins
                )
            except InvalidInput as error:
                raise Rejected(f"the gate in force is invalid, so mend that first: {error}") from None
            with suppress(_Overtaken):
                revisions = await self._stored.update(partial(_repinned, base, compiled.gate), compiled.wasm)
                await self.install()
                return revisions.gates.active_id

    async def _activate(self, part: Part, new: Gate, expected: int | None, is_rollback: bool) -> Revisions:
        base = self._stored.value
        gate = new if new.is_whole else with_part(self._in_force(base), part, new)

        def expecting(old: Revisions) -> Revisions:
            # A script that replaces the evaluators need not know of changes to the other parts.
            old.of(part).expect(
                expected, old.evaluators_since if part == "evaluators" and not is_rollback else None
            )
            return old

        try:
            if mistakes := self._mistakes(part, gate):
                expected = None  # These outrank a stale `expected_revision`; what fails to compile does not.
                raise InvalidInput(mistakes)
            compiled = await self.compiler.compile(gate, self.files)
            hidden = locate(hidden_evaluators(parse_evaluators(gate.evaluators)))
            if hidden and part == "evaluators" and not is_rollback:  # Whatever once ran can be gone back to.
                raise InvalidInput(hidden)
        except InvalidInput as error:
            # A problem with an evaluator names it.
            reason = "; ".join(each.message if part == "evaluators" else str(each) for each in error.problems)
            await self._stored.update(lambda old: expecting(old).rejecting(part, gate, reason))
            raise Rejected(f"configuration rejected: {reason}") from None

        def activate(old: Revisions) -> Revisions:
            if expecting(old).gates.active_id != base.gates.active_id:
                raise _Overtaken
            source = next((each for each in base.gates.all if each.gate is new), None)
            hot = source.hot if source and new.is_whole else old.hot | {part}
            return old.activating(compiled.gate, "api", hot, sets=part)

        return await self._stored.update(activate, compiled.wasm)

    def _mistakes(self, part: Part, gate: Gate) -> list[Problem]:
        """What is wrong before anything is compiled."""
        if part == "policy":
            return locate(policy_problems(parse_policy(gate.policy)))
        try:
            connections = gate.connections_with(self.files.config.connections)
        except Error as error:
            return [Problem(str(error))]
        return locate(evaluator_problems(parse_evaluators(gate.evaluators), connections))

    def notice(self) -> None:
        if self._wanted() != self._installed:
            self._stale.set()

    def _wanted(self) -> object:
        revisions = self._stored.value
        return self.files, revisions.gates.active, revisions.policies.active_id

    async def keep_up(self) -> None:
        """Before each request: what another worker on the folder has acknowledged holds for it.

        With Valkey the look would be a round trip, so `follow` does the work.
        """
        mirror = self._state.mirror
        if self._state.location.folder and (
            (stamp := mirror.storage.stamp()) != self._kept_up or self._stale.is_set()
        ):
            with suppress(Unavailable):  # The last known revision stays, as in any outage.
                await mirror.catch_up()
                if self._stale.is_set():
                    await self.install()
                self._kept_up = stamp

    async def follow(self) -> None:
        """Install what other replicas activate, until cancelled."""
        while True:
            await self._stale.wait()
            try:
                await self.install()
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("Could not install the active revision.")
                await asyncio.sleep(_RETRY_SECONDS)

    async def install(self) -> None:
        async with self._turn:
            if (wanted := self._wanted()) != self._installed:
                await self._install(self._stored.value)
                self._installed = wanted
                self._on_change()
            if self._wanted() == self._installed:
                self._stale.clear()

    async def _install(self, revisions: Revisions) -> None:
        gate, revision = self._in_force(revisions), revisions.gates.active_id
        fault = (
            self._fault
            if self._fault and self._fault.evaluators_since == revisions.evaluators_since
            else None
        )
        without_evaluators = gate.with_evaluators_of(Gate())
        try:
            compiled = await self.compiler.compile(without_evaluators if fault else gate, self.files)
        except InvalidInput as error:
            # Such as a key that this replica lacks. Keeping the old rules would hide that.
            fault = _Fault(revisions.evaluators_since, Reason.CONFIGURATION_INVALID, str(error))
            compiled = await self.compiler.compile(without_evaluators, self.files)
        else:
            revision = None if fault else revision
        if fault:
            log.error("Running with invalid rules (%s).\n%s", fault.reason.short, fault.detail)
        else:
            self._stored.held = compiled.wasm
            for gap in gaps(compiled.snapshot, self.files.settings):
                log.warning("A part of the gate does nothing. %s Run `workbench check`.", gap)
        self.gate, self.problem = compiled.gate, fault.detail if fault else None
        self.snapshot = replace(
            compiled.snapshot,
            invalid=fault.reason if fault else None,
            policy_invalid=self._lacks_policy and not revisions.policies.active,
            evaluator_revision=revision,
            policy_revision=revisions.policies.active_id,
        )


def _repinned(base: Revisions, gate: Gate, old: Revisions) -> Revisions:
    if old.gates.active_id != base.gates.active_id:
        raise _Overtaken
    return old.activating(gate, "api", old.hot | {"pins"})
