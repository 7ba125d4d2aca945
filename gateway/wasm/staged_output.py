"""An action's rewrite of an output, checked. One that changes nothing gives the same Output."""

from typing import Any

from gateway.model import jsontext, output_text
from gateway.model.jsonvalue import same
from gateway.model.request import Output, OutputKind
from gateway.wasm.values import Trap, guest_bytes

MAX_BYTES = 64 << 20

_REQUIRED: dict[OutputKind, tuple[str, ...]] = {
    "result": ("content", "contents", "messages", "inputRequests"),
    "error": ("code", "message"),
    "progress": ("progress",),
    "log": ("level",),
    "question": ("message", "requestedSchema", "url", "messages", "maxTokens"),
}
"""A client cannot read an output that loses one of these."""
_TYPE_NAMES = {list: "a list", dict: "an object", str: "a string", int: "an integer"}
_TOO_LARGE = f"The action rewrote the output to more than {MAX_BYTES >> 20} MiB."


def with_texts(output: Output, texts: list[str]) -> Output:
    before = output_text.texts(output)
    if len(texts) != len(before):
        raise Trap(
            f"output.set-texts takes one text for each of the {len(before):,} from get-texts, "
            f"and got {len(texts):,}. To remove a text, give an empty one."
        )
    changes = {old: new for old, new in zip(before, texts, strict=True) if guest_bytes(old) != new.encode()}
    size = 0

    def change(text: str) -> str:
        nonlocal size
        size += len(new := changes.get(text, text))  # One text may stand in many places.
        if size > MAX_BYTES:
            raise Trap(_TOO_LARGE)
        return new

    return Output(output.kind, output_text.rewrite(output, change)) if changes else output


def with_json(output: Output, text: str) -> Output:
    if len(text.encode()) > MAX_BYTES:
        raise Trap(_TOO_LARGE)
    try:
        value = jsontext.loads(text)
    except ValueError as error:
        raise Trap(f"output.set-json takes strict JSON: {error}.") from None
    if problem := _problem(output, value):
        raise Trap(f"output.set-json takes the whole {output.kind}, as get-json gives it: {problem}.")
    return output if same(value, output.value) else Output(output.kind, value)


def _problem(output: Output, value: Any) -> str | None:
    if not isinstance(value, dict):
        return "that is an object"
    old = output.value
    for key in ("resultType", *output_text.handles(output)):
        if not same(value.get(key), old.get(key)):
            return f"`{key}` must stay as it is"
    for key in _REQUIRED[output.kind]:
        if key in old and (expected := _type_name(key, old[key])) != _type_name(key, value.get(key)):
            return f"`{key}` must be {expected}"
    for key in ("content", "contents", "messages"):
        items = value.get(key)
        if isinstance(items, list) and not all(isinstance(item, dict) for item in items):
            return f"each item of `{key}` must be an object"
    return None


def _type_name(key: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return jsontext.dumps(value)
    return (
        "a number"
        if key == "progress" and isinstance(value, int)
        else _TYPE_NAMES.get(type(value), "a number")
    )
