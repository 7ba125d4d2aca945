"""Starting, judging, reloading and stopping."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.audit import Auditor
from gateway.config import Config, Settings, load_config, read_config
from gateway.engines.http import HttpOutbound
from gateway.engines.outbound import Outbound
from gateway.environment import default_state
from gateway.mcp import Envelope, Forward
from gateway.metrics import Gauges, Metrics
from gateway.model.catalog import Catalog, Kind
from gateway.model.conversation import Interaction
from gateway.model.errors import Error
from gateway.model.reasons import Failure, Reason
from gateway.model.request import Request
from gateway.model.trace import Evaluation
from gateway.model.world import World
from gateway.pipeline import Ports, evaluate
from gateway.redaction import Redactor
from gateway.service.declared import credentials, declared_forwards
from gateway.service.forwards import Forwards
from gateway.service.rules import Rules
from gateway.service.tracks import Files
from gateway.service.world import LiveWorld
from gateway.snapshot import Snapshot
from gateway.state import State, Unavailable
from gateway.wasm import Runner

log = logging.getLogger(__name__)

_READ_AT_EACH_RELOAD = {"model_timeout_ms", "argument_bytes"}


@dataclass(frozen=True, slots=True)
class Reloaded:
    changed: tuple[str, ...] = ()
    """The sections that took effect."""
    needs_restart: tuple[str, ...] = ()
    """Settings that differ from those in force."""
    problems: tuple[str, ...] = ()
    """If there are any, the gateway goes on with what it had."""


class Service:
    """Implements `gateway.mcp.Backend`."""

    def __init__(self, path: Path, base: Path, files: Files, state: State, ports: Ports) -> None:
        self.state = state
        self.rules = Rules(state, files, base, self._rules_changed)
        self.registrar = Forwards(state, files.settings)
        self.upstreams = self.registrar.upstreams
        self.world = LiveWorld(state, self.snapshot)
        self.metrics = Metrics()
        self.last_reload = Reloaded()
        self._path, self._base, self._ports = path, base, ports
        self._started_with = files
        self._declared: Mapping[str, Forward] = {}
        self._from_flags: Sequence[Forward] = ()
        self._hidden: tuple[str, ...] = ()
        self._failing: set[str] = set()
        """The evaluators whose last run failed."""
        self._observers: list[Callable[[Evaluation], None]] = []
        self._reloading = asyncio.Lock()
        self._exit = AsyncExitStack()
        self._learn_secrets()
        state.mirror.on_change = self._state_changed

    @classmethod
    async def start(
        cls,
        config_path: Path,
        settings: Settings,
        state_url: str | None = None,
        outbound: Outbound | None = None,
        *,
        base: Path | None = None,
        forwards: Sequence[Forward] = (),
    ) -> "Service":
        """Raises Error. `forwards` add to those in the files.

        Processor paths resolve against `base`, by default the working directory.
        """
        if config_path.exists():
            config = load_config(config_path)
        else:
            log.warning("There is no %s, so the defaults apply.", config_path)
            config = read_config("", str(config_path))
        for section in config.ignored_sections:
            log.warning("%s: '%s' is a Wanaku feature that this gateway lacks.", config_path, section)
        files = Files(config, settings)
        declared = declared_forwards(files, forwards)

        async with AsyncExitStack() as stack:
            state = await State.open(
                state_url or default_state(config_path),
                interactions=settings.limits.interactions,
                audit_events=config.audit.overridden().max_records,
            )
            stack.push_async_callback(state.close)
            if outbound is None:
                outbound = HttpOutbound()
                stack.push_async_callback(outbound.close)
            runner = Runner(settings.processor)
            stack.callback(runner.close)
            service = cls(config_path, base or Path.cwd(), files, state, Ports(outbound, runner))
            service._from_flags = forwards
            stack.push_async_callback(service.registrar.close)

            service.registrar.warm_up(declared)  # Servers start while the components compile.
            await service.rules.start()
            await service._declare(declared)
            stack.callback(asyncio.create_task(service.rules.follow()).cancel)
            await service.registrar.settle()
            service._exit = stack.pop_all()
        return service

    async def close(self) -> None:
        await self._exit.aclose()

    @property
    def config(self) -> Config:
        return self.rules.files.config

    @property
    def settings(self) -> Settings:
        return self.rules.files.settings

    @property
    def snapshot(self) -> Snapshot:
        return self.rules.snapshot

    @property
    def catalog(self) -> Catalog:
        return self.world.catalog

    def forward(self, name: str) -> Forward | None:
        return self.registrar.available(name)

    def forwards(self, namespace: str) -> list[Forward]:
        known = self.registrar.known.values()
        return [each for each in known if each.namespace == namespace and self.forward(each.name)]

    def covers(self, namespace: str) -> bool:
        return self.snapshot.covers(namespace)

    def report_unreachable(self, name: str) -> None:
        self.registrar.report_unreachable(name)

    def watch(self, callback: Callable[[str, Kind], None]) -> None:
        self.world.watchers.append(callback)

    def observe(self, callback: Callable[[Evaluation], None]) -> Callable[[], None]:
        """Call back with each evaluation, unredacted, until the returned function is called."""
        self._observers = [*self._observers, callback]

        def remove() -> None:
            self._observers = [each for each in self._observers if each is not callback]

        return remove

    async def judge(
        self, request: Request, envelope: Envelope, world: Callable[[World], World] | None = None
    ) -> Evaluation:
        """`world` alters what this one request sees, such as its conversation."""
        state, live = self.state, self.world
        if state.storage.shared and live.may_be_behind(request, self.snapshot):
            await self.catch_up()
        snapshot, bindings = self.rules.snapshot, state.bindings.value
        view = live.view(request, snapshot)
        seen = world(view) if world else view
        evaluation = await evaluate(request, snapshot, seen, self._ports)
        if evaluation.effects.curation or evaluation.effects.copies:
            try:
                await live.commit(evaluation, bindings)
            except Unavailable as error:
                # A list that is not stored would not be enforced. This time the view fails at once.
                view.lost = str(error)
                evaluation = await evaluate(request, snapshot, view, self._ports)

        state.trail.add(self.auditor.decisions(evaluation, envelope.message, envelope.request_id))
        self.metrics.count(evaluation)
        if snapshot is self.rules.snapshot:
            self._note_health(evaluation)
        for observer in self._observers:
            try:
                observer(evaluation)
            except Exception:
                log.exception("An observer of evaluations failed.")
        return evaluation

    def _note_health(self, evaluation: Evaluation) -> None:
        if evaluation.trace.listing:
            self._note_health(evaluation.trace.listing)
        if (record := evaluation.trace.evaluator) and record.name:
            if record.status == "error":
                self._failing.add(record.name)
            elif record.status == "evaluated":
                self._failing.discard(record.name)

    async def catch_up(self) -> None:
        """Take in what other replicas have written. In an outage nobody waits: the reads that matter fail."""
        if not self.state.mirror.outage:
            with suppress(Unavailable):
                await self.state.mirror.catch_up()

    async def record(self, interaction: Interaction) -> None:
        """Once this returns, every replica judges with it. Raises Failure if it could not be stored."""
        try:
            if outage := self.state.mirror.outage:
                raise Unavailable(outage)
            await self.state.history.record(interaction)
        except Unavailable as error:
            raise Failure(Reason.INTERACTIONS_UNAVAILABLE, str(error)) from error

    def status(self, namespace: str) -> dict[str, Any]:
        snapshot = self.snapshot
        posture = snapshot.governance.posture(namespace)
        covering = {each.name for each in snapshot.evaluators if each.definition.trigger.covers(namespace)}
        detail = {}
        if posture.mode == "disabled":
            state, reason = "disabled", "governance_disabled"
        elif snapshot.invalid:
            state, reason = "invalid", snapshot.invalid.short
            detail = {"detail": self.redactor.text(self.rules.problem or "")}
        elif not covering:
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
        bindings, failures = len(self.state.bindings.value), self.state.trail.failures
        return Gauges(len(evaluators), len(components), bindings, failures)

    def watched(self) -> list[Path]:
        """The files whose change calls for `reload`."""
        components = (self._base / each.processor.path for each in self.config.evaluators or ())
        servers = [Path(self.settings.mcp_servers)] if self.settings.mcp_servers else []
        return list(dict.fromkeys([self._path, *servers, *components]))

    async def reload(self, settings: Settings | None = None, *, force: bool = False) -> Reloaded:
        """Apply the files as they are now: all of an edit, or if any of it is broken, none.

        With `force`, they replace a hot update or a rollback even if they have not changed.
        """
        async with self._reloading:
            try:
                files = Files(load_config(self._path), settings or self.settings, force)
                self.last_reload = await self._reload(files)
            except (Error, OSError) as error:
                self.last_reload = Reloaded(problems=tuple(self.redactor.text(str(error)).splitlines()))
                log.error("The edit was not applied.\n%s", "\n".join(self.last_reload.problems))
            if pending := self.last_reload.needs_restart:
                log.warning("Restart the gateway to apply %s.", ", ".join(pending))
            if changed := self.last_reload.changed:
                log.info("Reloaded %s.", ", ".join(changed))
                event = self.auditor.administrative("configuration.reload", self._path.name, 200)
                self.state.trail.add([event])
            return self.last_reload

    async def _reload(self, files: Files) -> Reloaded:
        old, new, declared = self.config, files.config, declared_forwards(files, self._from_flags)
        pending = _needing_restart(self._started_with, files)
        changed = await self.rules.reload(files)
        sections = ("governance", "connections", "audit", "namespaces")
        changed += (section for section in sections if getattr(old, section) != getattr(new, section))
        if declared != self._declared:
            changed.append("forwards")
        # Declaring again would undo what the management API has done since.
        if "forwards" in changed or "namespaces" in changed:
            await self._declare(declared)
            await self.registrar.settle()
        return Reloaded(tuple(changed), pending)

    async def _declare(self, declared: Mapping[str, Forward]) -> None:
        await self.registrar.declare(declared, [each.dump() for each in self.config.namespaces])
        self._declared = declared
        self._state_changed()

    def hide(self, *secrets: str) -> None:
        """Redact these too, such as the management token."""
        self._hidden += secrets
        self._learn_secrets()

    def _learn_secrets(self) -> None:
        self._secrets_of = self.registrar.known
        of_forwards = (secret for forward in self._secrets_of.values() for secret in credentials(forward))
        self.redactor = Redactor.for_config(self.config, *self._hidden, *of_forwards)
        audit = self.config.audit.overridden()
        self.auditor = Auditor(self.redactor, audit.capture_payloads, audit.payload_max_bytes)

    def _rules_changed(self) -> None:
        self._failing.clear()
        self._learn_secrets()
        self.world.refresh(self.registrar.known, self.snapshot)

    def _state_changed(self) -> None:
        self.rules.notice()
        self.registrar.follow()
        if self.registrar.known is not self._secrets_of:
            self._learn_secrets()
        self.world.refresh(self.registrar.known, self.snapshot)


def _needing_restart(started: Files, now: Files) -> tuple[str, ...]:
    def fixed(files: Files) -> dict[str, Any]:
        limits = files.settings.limits.model_dump(exclude=_READ_AT_EACH_RELOAD)
        return {
            **{f"limits.{key}": value for key, value in limits.items()},
            "forward_headers": files.settings.forward_headers,
            "audit.max_records": files.config.audit.overridden().max_records,
        }

    before = fixed(started)
    return tuple(key for key, value in fixed(now).items() if value != before[key])
