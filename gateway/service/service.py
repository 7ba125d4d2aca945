"""Starting, judging, reloading and stopping."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from gateway.config import Config, Settings
from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import Outbound
from gateway.environment import default_state
from gateway.mcp import Envelope, Forward
from gateway.metrics import Gauges, Metrics
from gateway.model.caller import Caller
from gateway.model.catalog import Catalog, Kind
from gateway.model.conversation import Interaction
from gateway.model.errors import Error
from gateway.model.request import TARGET_TYPES, Request
from gateway.model.trace import Evaluation
from gateway.pipeline import Ports, screen
from gateway.redaction import Redactor
from gateway.service.active_config import ActiveConfig
from gateway.service.approving import answer
from gateway.service.auditing import Auditing, Change
from gateway.service.config_files import ConfigFiles
from gateway.service.deciding import Decided, Judge, Sample
from gateway.service.declared import credentials, declared_forwards
from gateway.service.definitions import DefinitionChanges
from gateway.service.effects import RequestEffects
from gateway.service.forwards import Forwards
from gateway.service.open_gates import OpenGates
from gateway.service.reloading import NO_CALLER_LEFT, Reloaded, Reloader, Sources
from gateway.service.telemetry import exporting
from gateway.service.view import View
from gateway.service.world import LiveWorld
from gateway.snapshot import Snapshot
from gateway.state import State, Unavailable
from gateway.state.conversations import Arrival, Conversations
from gateway.state.effects import EffectsLedger
from gateway.wasm import Runner
from gateway.watching import changes

log = logging.getLogger(__name__)

Observer = Callable[[Evaluation, Envelope], None]


class Service:
    """Implements `gateway.mcp.Backend`."""

    def __init__(
        self,
        files: ConfigFiles,
        state: State,
        conversations: Conversations,
        audit: Auditing,
        ports: Ports,
        from_flags: Sequence[Forward],
        sources: Sources,
    ) -> None:
        self.state, self.conversations, self.audit = state, conversations, audit
        self.active = ActiveConfig(state, files, self._rules_changed, sources.prepare)
        self.definitions = DefinitionChanges(state, self.active, audit)
        self.discovery = Forwards(state, files.settings, self.definitions)
        self.upstreams = self.discovery.upstreams
        self.forward, self.forwards = self.discovery.available, self.discovery.available_in
        self.report_unreachable = self.discovery.report_unreachable
        self.reloader = Reloader(self.active, self.discovery, from_flags, sources)
        self.world = LiveWorld(state, conversations, self.snapshot)
        self.effects = EffectsLedger(
            conversations.journals, state.seal, files.settings.limits.conversation_bytes
        )
        self.metrics = Metrics()
        self.last_reload = Reloaded()
        self.samples: dict[str | None, Sample] = {}
        """By the `x-request-id` header of the one call that each is for."""
        self._judge = Judge(
            ports,
            lambda view: view.snapshot is self.snapshot,
            self._report,
            lambda: self.redactor,
            partial(answer, self),
        )
        self._open_gates = OpenGates()
        self._hidden: tuple[str, ...] = ()
        self._failing: set[str] = set()
        """The evaluators whose last run failed."""
        self._observers: list[Observer] = []
        self._reloading = asyncio.Lock()
        self._exit = AsyncExitStack()
        self._learn_secrets()
        state.mirror.on_change = self._state_changed
        conversations.on_secrets = self._learn_secrets

    @classmethod
    async def start(
        cls,
        config_path: Path,
        state_url: str | None = None,
        outbound: Outbound | None = None,
        *,
        base: Path | None = None,
        forwards: Sequence[Forward] = (),
        sources: Sources | None = None,
        force: bool = False,
        resume: bool = False,
    ) -> "Service":
        """Raises Error. `forwards` add to those in the files, and `force` is as for `reload`.

        With `resume`, a rollback or a hot update stays in force even if the files have changed since.
        A component that is not beside the config is looked for in `base`, by default the working directory.
        """
        sources = sources or Sources()
        async with sources.rebuilt(asked=True):
            files = ConfigFiles.read(config_path, base or Path.cwd(), force, missing_ok=True)
        config, settings, declared = (
            files.config,
            files.settings,
            declared_forwards(files.config, files.settings, files.root, forwards),
        )
        for section in config.ignored_sections:
            log.warning("%s: '%s' is a Wanaku feature that this gateway lacks.", config_path, section)

        async with AsyncExitStack() as stack:
            state = await State.open(state_url or default_state(config_path))
            stack.push_async_callback(state.close)
            conversations = await Conversations.open(state.location, state.seal, settings.limits)
            stack.callback(conversations.close)
            audit = await Auditing.open(state, files)
            stack.push_async_callback(audit.close)
            if outbound is None:
                outbound = HttpOutbound()
                stack.push_async_callback(outbound.close)
            runner = Runner(settings.processor)
            stack.callback(runner.close)
            service = cls(files, state, conversations, audit, Ports(outbound, runner), forwards, sources)
            await stack.enter_async_context(
                exporting(
                    audit, lambda: service.settings, config_path.absolute().parent, lambda: service.redactor
                )
            )
            stack.push_async_callback(service.discovery.close)

            service.discovery.warm_up(declared)  # Servers start while the components compile.
            await service.active.start(resume)
            await service.discovery.declare(declared, config.namespaces)
            service._state_changed()
            stack.callback(asyncio.create_task(service.active.follow()).cancel)
            stack.callback(asyncio.create_task(conversations.maintain()).cancel)
            await service.discovery.settle()
            stack.callback(service._open_gates.close)
            service._warn_if_open()
            service._exit = stack.pop_all()
        return service

    async def close(self) -> None:
        await self._exit.aclose()

    @property
    def config(self) -> Config:
        return self.active.files.config

    @property
    def settings(self) -> Settings:
        return self.active.files.settings

    @property
    def snapshot(self) -> Snapshot:
        return self.active.snapshot

    @property
    def catalog(self) -> Catalog:
        return self.world.catalog

    @property
    def discovered(self) -> Catalog:
        return self.world.discovered

    def may_tell(self, caller: Caller, namespace: str, uri: object) -> bool:
        if self.snapshot.governance.posture(namespace).mode != "enforce":
            return True
        return not screen(
            Request("resources/subscribe", {"uri": uri}, namespace, caller=caller),
            self.snapshot,
            self.discovered,
        )

    def watch(self, callback: Callable[[str, Kind], None]) -> None:
        self.world.watchers.append(callback)

    def observe(self, observer: Observer) -> None:
        """It is called with each evaluation, unredacted."""
        self._observers.append(observer)

    def observe_errors(self, observer: Callable[[Envelope, str], None]) -> None:
        """It is told, unredacted, why a request that was let through got no result. There is one at most."""
        self._judge.on_error = observer

    async def judge(self, request: Request, envelope: Envelope) -> Decided:
        if sample := self.samples.get(envelope.request_id):
            request = structs.replace(request, time=sample.time, caller=sample.caller or request.caller)
        trail = self.audit.trail
        trail.calls_under_way += 1
        try:
            return await self._judge.decide(partial(self._view, request, envelope, bool(sample)), sample)
        finally:
            trail.calls_under_way -= 1

    async def _report(self, evaluation: Evaluation, envelope: Envelope) -> Evaluation:
        evaluation = await self.audit.decided(evaluation, envelope)
        self.metrics.count(evaluation)
        if evaluation.trace.evaluator_revision == self.snapshot.evaluator_revision:
            self._note_health(evaluation)
        for observer in self._observers:
            try:
                observer(evaluation, envelope)
            except Exception:
                log.exception("An observer of evaluations failed.")
        return evaluation

    async def _view(self, request: Request, envelope: Envelope, is_sample: bool) -> View:
        await self.active.keep_up()
        state, ledger = self.state, self.conversations.ledger(request.caller.name)
        if state.location.valkey and self._may_be_behind(request):
            await self.catch_up()
        # In an outage nobody waits: the reads that matter fail.
        if not (outage := state.mirror.outage):
            try:
                await ledger.catch_up()
            except Unavailable as error:
                outage = str(error)
        snapshot = self.snapshot
        effects = RequestEffects(
            self.effects, snapshot, self.settings.limits, request, envelope, is_sample, outage
        )
        view = View(self.world, ledger, snapshot, state.bindings.value, request, envelope, effects, outage)
        if request.method == "resources/read" and not outage:
            with suppress(Unavailable):
                await view.follow_link()
        return view

    def _may_be_behind(self, request: Request) -> bool:
        """Whether another replica's new forward or binding could change the request's fate."""
        namespace, target = request.namespace, request.target
        if target and not self.discovered.find(TARGET_TYPES[request.method], namespace, target):
            return True
        return namespace in self.state.bindings.value or bool(self.snapshot.curator(namespace))

    def _note_health(self, evaluation: Evaluation) -> None:
        for trace in evaluation.traces:
            if (record := trace.evaluator) and record.name:
                if record.status == "error":
                    self._failing.add(record.name)
                elif record.status == "evaluated":
                    self._failing.discard(record.name)

    async def catch_up(self) -> None:
        """Take in what other replicas have written. In an outage nobody waits: the reads that matter fail."""
        if not self.state.mirror.outage:
            with suppress(Unavailable):
                await self.state.mirror.catch_up()

    async def begin(self, caller: Caller, arrival: Arrival) -> None:
        """Finds the conversation of a request to a model. Raises Unavailable."""
        if outage := self.state.mirror.outage:
            raise Unavailable(outage)
        await self.conversations.begin(caller.name, arrival)

    async def record(self, caller: Caller, arrival: Arrival, interaction: Interaction) -> None:
        """Once this returns, every replica judges with it. Raises Unavailable."""
        await self.conversations.record(caller.name, arrival, interaction, self.world.served)

    def status(self, namespace: str) -> dict[str, Any]:
        snapshot = self.snapshot
        posture = snapshot.governance.posture(namespace)
        covering = {each.name for each in snapshot.evaluators if each.definition.trigger.covers(namespace)}
        detail = {}
        if posture.mode == "disabled":
            state, reason = "disabled", "governance_disabled"
        elif snapshot.invalid:
            state, reason = "invalid", snapshot.invalid.short
            detail = {"detail": self.redactor.text(self.active.problem or "")}
        elif not (covering or (posture.evaluator_no_match == "allow" and snapshot.policy)):
            state, reason = "unconfigured", "no_evaluators_configured"
        elif covering & self._failing:
            state, reason = "degraded", "evaluation_failed"
        else:
            state, reason = "ready", "configuration_ready"
        return {
            "namespace": namespace,
            "state": state,
            "reason_code": reason,
            "revision_id": snapshot.evaluator_revision,
            "posture": posture.dump(),
            **detail,
        }

    def gauges(self) -> Gauges:
        evaluators = self.snapshot.evaluators
        components = {each.definition.processor.path for each in evaluators}
        bindings, failures = len(self.state.bindings.value), self.audit.failures
        return Gauges(len(evaluators), len(components), bindings, failures)

    async def reload(self, *, force: bool = False) -> Reloaded:
        """Apply the files as they are now: all of an edit, or if any of it is broken, none.

        With `force`, they replace a hot update or a rollback even if they have not changed.
        """
        await self._settle(reloaded := await self._apply_files(force, asked=True))
        return reloaded

    async def _settle(self, reloaded: Reloaded) -> None:
        """Apart from the reload, or a silent server would hold up the next edit, which may revoke a key."""
        if reloaded.declares_servers:
            await self.discovery.settle()
        if not reloaded.problems:
            self._warn_if_open()

    async def _apply_files(self, force: bool, *, asked: bool) -> Reloaded:
        async with self._reloading:
            was_refused = bool(self.last_reload.problems)
            try:
                edit = Change("configuration.reload", self.active.files.path.name)
                async with self.audit.changing(edit):
                    self.last_reload = await self.reloader.apply(force, asked)
                    self._state_changed()
                    edit.status = 200 if self.last_reload.changed else None
            except (Error, OSError) as error:
                self.last_reload = Reloaded(problems=tuple(self.redactor.text(str(error)).splitlines()))
                log.error("The edit was not applied.\n%s", "\n".join(self.last_reload.problems))
            if pending := self.last_reload.needs_restart:
                log.warning("Restart the gateway to apply %s.", ", ".join(pending))
            if self.reloader.refuses_everyone:
                log.warning("%s", NO_CALLER_LEFT)
            if changed := self.last_reload.changed:
                log.info("Reloaded %s.", ", ".join(changed))
            elif was_refused and not self.last_reload.problems:
                log.info("The files are valid again, and nothing has changed.")
            return self.last_reload

    def _warn_if_open(self) -> None:
        served = (forward.namespace for forward in self.discovery.known.values())
        self._open_gates.look(self.snapshot, self.discovered, served)

    async def follow_files(self) -> None:
        """Apply each edit as it is saved, until cancelled."""
        async with asyncio.TaskGroup() as settling:
            async for _ in changes(self.reloader.watched):
                try:
                    if not self.reloader.sources.paused:
                        settling.create_task(self._settle(await self._apply_files(False, asked=False)))
                except Exception:
                    log.exception("The edit was not applied.")

    def hide(self, *secrets: str) -> None:
        """Redact these too, such as the management token."""
        self._hidden += secrets
        self._learn_secrets()

    def _learn_secrets(self) -> None:
        self._secrets_of, of_agents = self.discovery.known, self.conversations.secrets
        of_forwards = (secret for forward in self._secrets_of.values() for secret in credentials(forward))
        self.redactor = Redactor.for_config(
            self.config, *self.snapshot.connections.secrets(), *self._hidden, *of_forwards, *of_agents
        )
        self.audit.redact_with(self.redactor, self.config)

    def _rules_changed(self) -> None:
        self._failing.clear()
        self._learn_secrets()
        self.world.refresh(self.discovery.known, self.snapshot, self.active.files.saved_tools)

    def _state_changed(self) -> None:
        self.active.notice()
        self.discovery.follow()
        if self.discovery.known != self._secrets_of:
            self._learn_secrets()
        self.world.refresh(self.discovery.known, self.snapshot, self.active.files.saved_tools)
