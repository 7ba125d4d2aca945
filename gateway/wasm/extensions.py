"""The `workbench:evaluator` interfaces: the caller, the time, marks, earlier calls, `ask` and the output."""

from collections.abc import Callable, Iterable

import gateway.wasm.staged_output as staged_output
import gateway.wasm.values as values
from gateway.model import jsontext, output_text
from gateway.model.action import MARK_NAME
from gateway.model.jsonvalue import as_text
from gateway.model.request import Output
from gateway.wasm.budget import ITEM_SIZE, size_of_pairs
from gateway.wasm.host import MAX_TEXT_BYTES, Host, bounded, count, shortened
from gateway.wasm.interface_check import EXTENSIONS
from gateway.wasm.invocation import HostFunction
from gateway.wasm.values import Trap, Value

MAX_MARKS = 32
"""That one run may add."""

_caller = values.record_type("name", "roles")
_call = values.record_type("time", "namespace", "method", "tool-name", "arguments")


def _strings(texts: Iterable[str]) -> Value:
    return values.sequence(list(map(values.string, texts)))


def _get_caller(host: Host) -> Value:
    caller = host.given.caller
    host.record("caller.get-caller", (), shortened(caller.name) or "anonymous")
    return _caller(values.string(caller.name), _strings(caller.roles))


def _now(host: Host) -> Value:
    host.record("clock.now", ())
    return values.s64(host.read_clock())


def _list_marks(host: Host) -> Value:
    marks = sorted({*host.given.marks(), *host.run.marks})
    host.record("marks.list-marks", (), count(len(marks), "mark"))
    return _strings(marks)


def _add_mark(host: Host, name: str) -> None:
    host.record("marks.add-mark", (name,))
    if not MARK_NAME.fullmatch(name):
        raise Trap(
            f"The action added the mark {shortened(name)!r}. Use up to 128 ASCII letters, digits "
            "and _ - . / : and start with a letter or digit."
        )
    if name not in host.run.marks:
        if len(host.run.marks) == MAX_MARKS:
            raise Trap(f"The action added more than {MAX_MARKS} marks.")
        host.run.marks.append(name)


def _earlier_calls(host: Host) -> Value:
    lowered, size = [], 0
    for call in host.given.earlier_calls():
        arguments = {key: as_text(value) for key, value in call.arguments.items()}
        names = map(values.string, (call.namespace, call.method, call.target))
        lowered.append(_call(values.s64(call.time), *names, values.string_pairs(arguments)))
        size += size_of_pairs(arguments) + len(call.target) + ITEM_SIZE
    host.record("calls.earlier-calls", (), count(len(lowered), "call"))
    host.count_input("calls", size)
    return values.sequence(lowered)


def _ask(host: Host, reason: str) -> None:
    host.record("approval.ask", (reason,))
    if host.given.output is not None:
        raise Trap(
            "The action asked for approval with `stage: result`, when the call has already run. "
            "Ask in an evaluator without that key, or withhold the result with `block`."
        )
    host.run.last_response = "ask"
    if host.run.refusal is None and host.run.question is None:
        host.run.question = bounded(reason)


# The trace gets only sizes from these: an output may hold the very secret that the action removes.


def _output(host: Host, function: str) -> Output:
    if host.output is None:
        raise Trap(
            f"The action called output.{function}, but a request has no output yet. "
            "Give the evaluator's trigger `stage: result`."
        )
    return host.output


def _count_output(host: Host, size: int) -> None:
    if host.output is host.given.output:  # What the action wrote itself earns it nothing.
        host.count_input("output", size)


def _get_kind(host: Host) -> Value:
    kind = host.output.kind if host.output else None
    host.record("output.get-kind", (), kind or "none")
    return values.optional_string(kind)


def _get_text(host: Host) -> Value:
    text = "\n".join(output_text.texts(_output(host, "get-text")))
    host.record("output.get-text", (), count(len(text), "character"))
    _count_output(host, len(text))
    return values.string(text)


def _get_texts(host: Host) -> Value:
    texts = output_text.texts(_output(host, "get-texts"))
    host.record("output.get-texts", (), count(len(texts), "text"))
    _count_output(host, sum(map(len, texts)) + ITEM_SIZE * len(texts))
    return _strings(texts)


def _set_texts(host: Host, texts: list[str]) -> None:
    _stage(host, "set-texts", staged_output.with_texts(_output(host, "set-texts"), texts))


def _get_json(host: Host) -> Value:
    text = jsontext.encode(_output(host, "get-json").value).decode()
    host.record("output.get-json", (), count(len(text), "character"))
    _count_output(host, len(text))
    return values.string(text)


def _set_json(host: Host, text: str) -> None:
    _stage(host, "set-json", staged_output.with_json(_output(host, "set-json"), text))


def _stage(host: Host, function: str, output: Output) -> None:
    is_changed = output is not host.output
    host.record(f"output.{function}", (), "changed" if is_changed else "unchanged")
    if is_changed:
        host.output, host.run.last_response = output, "rewrite"
        if host.run.refusal is None:
            host.run.rewritten = output.value


_FUNCTIONS: dict[str, Callable[..., Value | None]] = {
    "get-caller": _get_caller,
    "now": _now,
    "list-marks": _list_marks,
    "add-mark": _add_mark,
    "earlier-calls": _earlier_calls,
    "ask": _ask,
    "get-kind": _get_kind,
    "get-text": _get_text,
    "get-texts": _get_texts,
    "set-texts": _set_texts,
    "get-json": _get_json,
    "set-json": _set_json,
}


def provide(interface: str, names: Iterable[str]) -> dict[str, HostFunction]:
    # Text is cut a little past its limit, so that a function can tell that it was too long.
    limit = staged_output.MAX_BYTES if interface == f"{EXTENSIONS}output" else MAX_TEXT_BYTES
    return {name: HostFunction(_FUNCTIONS[name], limit + 4) for name in names}
