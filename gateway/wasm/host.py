"""The five `wanaku:evaluator` interfaces. They read the world, and write only to the ActionRun."""

from collections.abc import Callable, Hashable, Iterable
from random import Random
from typing import Any, Literal

import gateway.wasm.values as values
from gateway.model.action import ActionInput, ActionRun, HostCall, LogLine
from gateway.model.catalog import Entry
from gateway.wasm.budget import ITEM_SIZE
from gateway.wasm.interface_check import PACKAGE
from gateway.wasm.invocation import HostFunction
from gateway.wasm.registry import StagedCatalog
from gateway.wasm.values import Trap, Value

MAX_TEXT_BYTES = 8192
"""Of a reason, a warning, a log line, a metadata key or value, a name or an id."""
MAX_HOST_CALLS = 200
MAX_LOG_LINES = 100
MAX_WARNINGS = 100
MAX_METADATA_PAIRS = 128
MAX_VERIFY_LENGTH = 1 << 20

_SHOWN_LENGTH = 200
_SHOWN_NAMES = 20
_LONGEST_SECRET = 2048
_WORD_CHARACTERS = "".join(chr(code) for code in range(33, 127) if chr(code) not in "\"',")
_DECISIONS = ("response.", "approval.", "output.set-")
_TRUE, _FALSE = values.scalar(values.BOOL, True), values.scalar(values.BOOL, False)
_message = values.record_type("role", "content")
_context = values.record_type(
    "method", "namespace", "tool-name", "arguments", "llm-result", "conversation-id"
)

Level = Literal["info", "warn", "error"]


def lower_context(given: ActionInput) -> Value:
    """The `evaluation-context` record."""
    string = values.string
    return _context(
        string(given.method),
        string(given.namespace),
        values.optional_string(given.tool_name),
        values.string_pairs(given.arguments),
        string(given.llm_result),
        values.optional_string(given.conversation_id),
    )


class Host:
    """What one run talks to."""

    __slots__ = (
        "_registry",
        "_source",
        "_unfinished",
        "count_input",
        "given",
        "last_error",
        "output",
        "random",
        "run",
        "stderr",
    )

    def __init__(self, given: ActionInput, run: ActionRun, source: str | None) -> None:
        self.run = run
        self.last_error: str | None = None
        """The error that the guest logged, as long as that is its latest call."""
        self.stderr = ""
        """The lines that it wrote there since its last call."""
        self._unfinished: dict[Level, bytes] = {}
        self.random: Random | None = None
        self.given, self._source = given, source
        self.output = given.output
        """As this run has rewritten it so far."""
        self.count_input: Callable[[Hashable, int], None] = _count_nothing
        """Told what the guest is about to receive, and its size, which raises the run's budget."""
        self._registry: StagedCatalog | None = None

    @property
    def registry(self) -> StagedCatalog:
        if self._registry is None:
            self._registry = StagedCatalog(self.given.world.catalog, self.run.copies)
        return self._registry

    def list_tools(self) -> Value:
        return self._listing("registry.list-tools", (), self.registry.tools())

    def list_tools_in_namespace(self, namespace: str) -> Value:
        return self._listing(
            "registry.list-tools-in-namespace", (namespace,), self.registry.tools_in(namespace)
        )

    def get_tool(self, name: str) -> Value:
        registry = self.registry
        entry = registry.find(name)
        self.record("registry.get-tool", (name,), f"in {entry.namespace}" if entry else "none")
        if entry is None:
            return values.NONE
        self.count_input(("tool", name), _size_of_tool(entry))
        return values.some(registry.lower(entry))

    def copy_tool_to_namespace(self, name: str, namespace: str) -> Value:
        copied = self.registry.copy(name, namespace)
        self.record("registry.copy-tool-to-namespace", (name, namespace), "true" if copied else "false")
        return _TRUE if copied else _FALSE

    def get_history(self, conversation_id: str) -> Value:
        messages = self.given.world.conversation(conversation_id).messages
        self.record("conversation.get-history", (conversation_id,), count(len(messages), "message"))
        self.count_input("history", sum(len(text) + ITEM_SIZE for _, text in messages))
        return values.sequence(
            [_message(values.string(role), values.string(text)) for role, text in messages]
        )

    def pass_(self) -> None:
        self.record("response.pass", ())
        self.run.last_response = "pass"

    def block(self, reason: str) -> None:
        self.record("response.block", (reason,))
        self._refuse("block", reason)

    def reject_malformed(self, reason: str) -> None:
        self.record("response.reject-malformed", (reason,))
        self._refuse("reject_malformed", reason)

    def warn(self, message: str) -> None:
        self.record("response.warn", (message,))
        self.run.last_response = "warn"
        if len(self.run.warnings) < MAX_WARNINGS:
            self.run.warnings.append(bounded(message))

    def filter_tools(self, names: list[str]) -> None:
        shown = [shortened(name) for name in names[:_SHOWN_NAMES]]
        if len(names) > _SHOWN_NAMES:
            shown.append(f"… and {len(names) - _SHOWN_NAMES} more")
        self.record("response.filter-tools", (shown,))
        self.run.last_response = "filter_tools"
        self.run.tools = names

    def set_metadata(self, key: str, value: str) -> None:
        metadata, key, dropped = self.run.metadata, bounded(key), None
        if len(metadata) == MAX_METADATA_PAIRS and key not in metadata:
            dropped = f"dropped: there are already {MAX_METADATA_PAIRS} pairs"
        else:
            metadata[key] = bounded(value)
        self.record("response.set-metadata", (key, value), dropped)
        self.run.last_response = "set_metadata"

    def verify_llm_result(self, raw: str) -> Value:
        if len(raw) > MAX_VERIFY_LENGTH and raw != self.given.llm_result:
            problem: str | None = (
                f"the text is longer than the {MAX_VERIFY_LENGTH:,} characters that are checked"
            )
        else:
            problem = self.given.verify(raw)
        summary = "ok" if problem is None else f"error: {shortened(problem)}"
        self.record("validation.verify-llm-result", (raw,), summary)
        return values.result(problem is None, values.string(raw if problem is None else problem))

    def log_info(self, message: str) -> None:
        self.record("log.info", (message,))
        self.log("info", message)

    def log_warn(self, message: str) -> None:
        self.record("log.warn", (message,))
        self.log("warn", message)

    def log_error(self, message: str) -> None:
        self.record("log.error", (message,))
        self.log("error", message)
        self.last_error = bounded(message)

    def log(self, level: Level, message: str) -> None:
        if len(self.run.logs) < MAX_LOG_LINES:
            self.run.logs.append(LogLine(level, bounded(message)))
        else:
            self.run.omitted += 1

    def write(self, level: Level, data: bytes) -> None:
        """WASI's stdout and stderr, which join the log a line at a time."""
        *lines, rest = (self._unfinished.get(level, b"") + data).split(b"\n")
        self._unfinished[level] = rest[: MAX_TEXT_BYTES + 4]
        for line in filter(None, lines):
            text = line.decode(errors="replace")
            self.log(level, text)
            if level == "error" and len(self.stderr) < MAX_TEXT_BYTES // 2:
                self.stderr = bounded(f"{self.stderr}\n{text}".lstrip())

    def close(self) -> None:
        self.count_input = _count_nothing  # It refers to the execution, which refers to us.
        for level in self._unfinished:
            self.write(level, b"\n")

    def read_clock(self) -> int:
        self.run.read_clock = True
        return self.given.time

    def source(self) -> Value:
        if self._source is None:
            raise Trap("This component is made for previews, and was given no source.")
        return values.string(self._source)

    def _refuse(self, kind: Literal["block", "reject_malformed"], reason: str) -> None:
        self.run.last_response = kind
        if self.run.refusal is None:
            self.run.refusal = kind, bounded(reason)
            self.run.question = self.run.rewritten = None

    def _listing(self, function: str, arguments: tuple[str, ...], entries: list[Entry]) -> Value:
        self.record(function, arguments, count(len(entries), "tool"))
        self.count_input("tools", sum(map(_size_of_tool, entries)))
        return values.sequence(list(map(self.registry.lower, entries)))

    def record(self, function: str, arguments: tuple[Any, ...], result: str | None = None) -> None:
        self.last_error, self.stderr = None, ""
        calls = self.run.host_calls
        # The decision usually comes last, so it has room of its own.
        if len(calls) < MAX_HOST_CALLS or (
            len(calls) < 2 * MAX_HOST_CALLS and function.startswith(_DECISIONS)
        ):
            for argument in arguments:
                if len(argument) > _SHOWN_LENGTH:
                    arguments = tuple(map(shortened, arguments))
                    break
            calls.append(HostCall(function, arguments, result))
        else:
            self.run.omitted += 1


def _count_nothing(what: Hashable, size: int) -> None:
    pass


def _size_of_tool(entry: Entry) -> int:
    return len(entry.name) + len(entry.description) + len(entry.address) + ITEM_SIZE


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_LENGTH else _with_ellipsis(text[:_SHOWN_LENGTH])


def bounded(text: str) -> str:
    """Text arrives cut a little past its limit, so one that is over the limit was longer still."""
    if len(text) * 4 <= MAX_TEXT_BYTES or len(data := text.encode()) <= MAX_TEXT_BYTES:
        return text
    return _with_ellipsis(data[:MAX_TEXT_BYTES].decode(errors="ignore"))


def _with_ellipsis(head: str) -> str:
    """Drop the word that the cut went through: redaction would not know half of a secret."""
    return f"{head[:-_LONGEST_SECRET]}{head[-_LONGEST_SECRET:].rstrip(_WORD_CHARACTERS)}…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def provide(interface: str, names: Iterable[str]) -> dict[str, HostFunction]:
    """Each is the method of Host with its WIT name, such as `filter_tools`, `log_warn` or `pass_`."""
    max_bytes = 64 << 20 if interface == f"{PACKAGE}validation" else MAX_TEXT_BYTES + 4
    prefix = "log_" if interface == f"{PACKAGE}log" else ""
    methods = {name: "pass_" if name == "pass" else prefix + name.replace("-", "_") for name in names}
    return {name: HostFunction(getattr(Host, method), max_bytes) for name, method in methods.items()}
