"""`workbench.toml`: what Wanaku has no key for. Environment variables override it."""

import logging
import sys
import tomllib
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from gateway import environment
from gateway.config.audit import AuditRetention
from gateway.config.callers import KeyCaller, Oidc
from gateway.config.evaluators import HistoryMode
from gateway.config.section import Section, parse
from gateway.config.servers import NamespaceName, ServerDefinition
from gateway.config.telemetry import Telemetry
from gateway.config.yamltext import Document, read_text
from gateway.model.action import ProcessorLimits
from gateway.model.caller import RefusalForm
from gateway.model.errors import InvalidInput, Problem
from gateway.model.versions import WrongVersion, read_version

SETTINGS_NAME = "workbench.toml"
VERSION = 1

Target = Literal["workbench", "wanaku"]

_log = logging.getLogger(__name__)
_PROCESSOR_KEYS = ProcessorLimits.__struct_fields__
_DEFAULTS = ProcessorLimits()


class Limits(Section):
    concurrency: PositiveInt = _DEFAULTS.concurrency
    """Slow actions that may run at once."""
    timeout_ms: PositiveInt = _DEFAULTS.timeout_ms
    memory_bytes: int = Field(default=_DEFAULTS.memory_bytes, gt=0, lt=2**63)
    fuel: int = Field(default=_DEFAULTS.fuel, gt=0, lt=2**63)
    model_timeout_ms: PositiveInt = 10_000
    """For one whole exchange with an LLM or System One."""
    argument_bytes: PositiveInt = 64 * 1024
    """The most that a model is asked to judge. A larger call is refused, never judged in part."""
    result_bytes: PositiveInt = 256 * 1024
    """The most of a result's text that a model is asked to judge. A larger one is withheld."""
    history_bytes: PositiveInt = 400_000
    """The most of a conversation that a model is shown. A longer one is refused, never cut."""
    body_bytes: PositiveInt = 16 * 1024 * 1024
    body_values: PositiveInt = 100_000
    """Items and members in one MCP request. Other calls wait while they are read."""
    buffer_bytes: PositiveInt = 256 * 1024 * 1024
    """Of all the large requests and results that one process holds at once."""
    transfer_timeout_ms: PositiveInt = 30_000
    """How long a client may stall while it sends a request or takes an answer."""
    connect_timeout_ms: PositiveInt = 30_000
    """For an upstream's handshake, and for each step of discovery."""
    forward_timeout_ms: PositiveInt = 300_000
    """How long an upstream may stay silent on a call. Progress starts the count again."""
    sessions: PositiveInt = 10_000
    """Of clients, and likewise of listening streams, calls that wait for input and a forward's sessions."""
    session_idle_seconds: PositiveInt = 3600
    stdio_processes: PositiveInt = 32
    """For each stdio server."""
    conversation_bytes: PositiveInt = 128 * 1024 * 1024
    """Kept for each caller. Past it, the least recently used conversation goes."""
    conversation_days: PositiveInt = 30
    """How long an idle conversation is kept."""
    lost_conversations: PositiveInt = 20_000
    """How many of a caller's dropped conversations are remembered as lost."""
    interactions: NonNegativeInt = 0
    """Chat completions kept for each caller. 0 leaves it to the size and the age."""
    conversation_active_seconds: PositiveInt = 3600
    """How long an idle conversation is a candidate for calls that no reply asked for."""
    candidates: PositiveInt = 100
    """The most conversations that one call is judged under."""
    healthcheck_seconds: NonNegativeInt = 30
    """Between listings of a forward, and at most between probes of one that is down. 0 ends the probes."""

    @property
    def connect_seconds(self) -> float:
        return self.connect_timeout_ms / 1000

    @property
    def response_bytes(self) -> int:
        """The largest message that an upstream may send."""
        return 4 * self.body_bytes


class ActionSettings(Section):
    engine: Literal["quickjs", "starlingmonkey"] = "quickjs"


class Settings(Section):
    version: int = VERSION
    target: Target = "workbench"
    """`wanaku` builds prompts as stock Wanaku does, so that a score holds there."""
    history: HistoryMode = "full"
    """For each evaluator that does not set its own."""
    limits: Limits = Field(default_factory=Limits)
    actions: dict[str, ActionSettings] = Field(default={})
    servers: dict[str, ServerDefinition] = Field(default={})
    mcp_servers: str | None = None
    """An MCP client's own file, such as one with an `mcpServers` object, whose servers are attached too."""
    forward_headers: list[str] = Field(default=[])
    """The client headers that upstreams get."""
    callers: dict[str, KeyCaller] = Field(default={})
    oidc: Oidc | None = None
    refusals: dict[NamespaceName, RefusalForm] = Field(default={})
    """By namespace. They are errors in any other."""
    audit: AuditRetention = Field(default_factory=AuditRetention)
    telemetry: Telemetry = Field(default_factory=Telemetry)

    @cached_property
    def processor(self) -> ProcessorLimits:
        return ProcessorLimits(**{key: getattr(self.limits, key) for key in _PROCESSOR_KEYS})

    @property
    def declares_callers(self) -> bool:
        return bool(self.callers or self.oidc)


def load_settings(folder: Path) -> Settings:
    """The defaults if there is no file."""
    return read_settings(settings_text(folder), folder)


def settings_text(folder: Path) -> str:
    path = folder / SETTINGS_NAME
    return read_text(path) if path.exists() else ""


def read_settings(text: str, folder: Path) -> Settings:
    """Paths in it come back absolute."""
    path = folder / SETTINGS_NAME
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput([Problem(f"not valid TOML: {error}", str(path))]) from None
    try:
        data["version"] = read_version(data.get("version", VERSION), VERSION)
    except WrongVersion as error:
        raise InvalidInput([Problem(str(error), str(path), path="version")]) from None
    settings = parse(Settings, data, Document(data, str(path)))
    if (headers := environment.forward_headers()) is None:
        headers = ",".join(settings.forward_headers)
    return settings.model_copy(
        update={
            "forward_headers": headers.replace(",", " ").split(),
            "limits": _overridden(settings.limits),
            "servers": {name: _placed(server, folder) for name, server in settings.servers.items()},
            "mcp_servers": settings.mcp_servers
            and str(folder.absolute() / Path(settings.mcp_servers).expanduser()),
        }
    )


def _overridden(limits: Limits) -> Limits:
    for key in Limits.model_fields:
        if (text := environment.limit_override(key)) is not None:
            try:
                limits = Limits(**{**limits.dump(), key: int(text)})
            except ValueError:
                variable = environment.limit_variable(key)
                _log.warning("%s is not a whole number above zero. Using %s.", variable, getattr(limits, key))
    return limits


def _placed(server: ServerDefinition, folder: Path) -> ServerDefinition:
    if not server.command:
        return server
    command = sys.executable if server.command == "{python}" else server.command
    return server.model_copy(update={"command": command, "cwd": str(folder.absolute() / (server.cwd or ""))})
