"""One run of a WebAssembly action: what goes in, what it may use, and what it did."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from time import time_ns
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from gateway.model.caller import ANONYMOUS, Caller
from gateway.model.catalog import Entry
from gateway.model.effects import EarlierCall
from gateway.model.reasons import Reason
from gateway.model.request import Output
from gateway.model.world import Surroundings

ResponseKind = Literal[
    "pass", "block", "reject_malformed", "warn", "filter_tools", "set_metadata", "ask", "rewrite"
]

MARK_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./:-]{0,127}")


class ProcessorLimits(Struct, frozen=True):
    concurrency: int = os.cpu_count() or 1
    timeout_ms: int = 1000
    memory_bytes: int = 64 * 1024 * 1024
    fuel: int = 10_000_000


class ActionInput(Struct, frozen=True):
    """The `evaluation-context` record, and what the host functions answer from."""

    method: str
    namespace: str
    tool_name: str | None
    arguments: dict[str, str]
    llm_result: str
    conversation_id: str | None
    world: Surroundings
    verify: Callable[[str], str | None]
    """What is wrong with this text under the evaluator's `result_schema`, or None."""
    time: int = field(default_factory=lambda: time_ns() // 1_000_000)
    """Where the action's clock stands, in milliseconds since 1970."""
    caller: Caller = ANONYMOUS
    marks: Callable[[], Iterable[str]] = tuple
    """Of the conversation. It may raise Failure, and so may `earlier_calls`."""
    earlier_calls: Callable[[], Sequence[EarlierCall]] = tuple
    """Oldest first."""
    output: Output | None = None
    """For an evaluator with `stage: result`."""


class HostCall(NamedTuple):
    function: str
    """As the WIT names it, such as `response.block`."""
    arguments: tuple[Any, ...]
    """Long values are shortened."""
    result: str | None = None
    """A summary, such as `3 tools`."""


class LogLine(NamedTuple):
    level: Literal["info", "warn", "error"]
    message: str


class ActionRun(Struct):
    """If `failure` is set, the rest tells how far the action got and decides nothing."""

    limits: ProcessorLimits
    component: str = ""
    """The SHA-256 of the component's bytes."""
    preview: bool = False
    refusal: tuple[Literal["block", "reject_malformed"], str] | None = None
    """The first `block` or `reject-malformed`, with its reason. Nothing later undoes it."""
    warnings: list[str] = field(default_factory=list)
    tools: list[str] | None = None
    """The names given to `filter-tools`."""
    metadata: dict[str, str] = field(default_factory=dict)
    last_response: ResponseKind = "pass"
    """The last `response` call, which is the only one that Wanaku heeds."""
    copies: list[Entry] = field(default_factory=list)
    """Staged, each already placed in its target namespace."""
    question: str | None = None
    """Why a person should approve the call, if the action asked for that and refused nothing."""
    marks: list[str] = field(default_factory=list)
    """To put on the conversation."""
    rewritten: dict[str, Any] | None = None
    """What the client gets in place of the output's value, if the action changed it and refused nothing."""
    host_calls: list[HostCall] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)
    omitted: int = 0
    """Host calls and log lines past the bounds on those two lists."""
    read_clock: bool = False
    """Whether the decision may depend on the time."""
    fuel: int = 0
    memory_bytes: int | None = None
    ms: float = 0.0
    failure: Reason | None = None
    detail: str = ""
    """For the author: the budget that ran out, or the trap, exception or panic and its line."""
    closed: bool = False
    """Padding may have caused the failure, so it refuses the request whatever `on_failure` says."""
