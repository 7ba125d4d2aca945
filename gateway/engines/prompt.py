"""What the judge sees: the user message that accompanies the author's prompt."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gateway.config.settings import Target
from gateway.engines.base import Query, offered_tools
from gateway.model import jsontext
from gateway.model.catalog import Catalog, Entry
from gateway.model.chat import read_turns
from gateway.model.conversation import Conversation, Message
from gateway.model.request import Output, Request

CORRECTION = "\n\n## Correction\n\n"

_WANAKU_ARGUMENT_BYTES = 500
# Controls, line separators, surrogates, and the invisible characters that reorder or smuggle text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]")
# A local model's server reads these as the end of a turn or the start of another, wherever they stand.
CONTROL_TOKEN = re.compile(
    r"<(?=[|\uff5c]|(?:start|end)_of_turn>|/s>|</?SYS>>|turn\|>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)
_OUTPUTS = {
    "result": "result",
    "error": "error",
    "progress": "progress message",
    "log": "log message",
    "question": "question",
}
_WANAKU_CLEANING = str.maketrans("\r\n", "  ", "#")


@dataclass(frozen=True)
class PromptStyle:
    """The limits and the cleaning of one target."""

    clean: Callable[[str, int | None], str]
    tools: Callable[[Catalog, Request, str], Sequence[Entry]]
    argument_limit: int | None
    message_limit: int | None
    description_limit: int | None
    shows_namespace: bool
    correction: Callable[[str, str, str, str], str]


def user_message(query: Query, turns: Sequence[Sequence[Message]], operation: str, style: PromptStyle) -> str:
    request, catalog, clean, lines = query.request, query.world.catalog, style.clean, []
    if turns:
        lines += ["## Conversation Context", ""]
    for turn in turns:
        lines += [f"[{_escape(role)}]: {clean(content, style.message_limit)}" for role, content in turn]
        lines.append("")

    lines += [f"## Request: {request.method}", ""]
    if style.shows_namespace:
        lines.append(f"Namespace: {_escape(request.namespace)}")
    if request.target is not None:
        lines.append(f"Tool: {_escape(request.target)}")
    if arguments := query.arguments:
        lines.append("Arguments:")
    limit = style.argument_limit
    lines += [f"  {clean(key, limit)}: {clean(value, limit)}" for key, value in arguments.items()]

    if tools := style.tools(catalog, request, operation):
        lines += ["", "## Available Tools", ""]
    lines += [f"- {_escape(tool.name)}: {clean(tool.description, style.description_limit)}" for tool in tools]
    return "\n".join(lines) + "\n"


def about_tool(query: Query, parts: Sequence[str]) -> dict[str, str]:
    """Those parts of the called tool's definition that its server gives."""
    request = query.request
    if not (tool := query.world.catalog.find("tool", request.namespace, request.target or "")):
        return {}
    # Sorted, so that a server's order changes no recording's name.
    annotations = tool.definition.get("annotations")
    given = {
        "description": tool.description,
        "annotations": annotations and jsontext.canonical(annotations).decode(),
    }
    return {part.capitalize(): text for part, text in given.items() if part in parts and text}


def tool_section(about: dict[str, str]) -> str:
    lines = ["", "## What the tool's server says of it", ""]
    return "\n".join([*lines, *(f"{part}: {_escape(text)}" for part, text in about.items()), ""])


def output_section(output: Output, texts: list[str]) -> str:
    """Whole for every target, since Wanaku judges no results."""
    lines = ["", f"## The server's {_OUTPUTS[output.kind]}, which is what you judge", ""]
    return "\n".join([*lines, *(f"- {_escape(text)}" for text in texts), ""])


def correction(message: str, reply: str, error: str, schema: str) -> str:
    """It holds no fence of ours, which a model would copy."""
    quoted = reply.replace("\n", "\n> ")
    return _correction(message, error, f"Expected schema: {schema}\nYour response was:\n> {quoted}")


def fenced_correction(message: str, reply: str, error: str, schema: str) -> str:
    shown = f"Expected schema:\n```json\n{schema}\n```\nYour response was:\n```\n{reply}\n```"
    return _correction(message, error, shown)


def _correction(message: str, error: str, shown: str) -> str:
    return (
        f"{message}{CORRECTION}Your earlier answer does not fit the required schema.\n"
        f"Validation error: {error}\n{shown}\n\n"
        "Answer again with JSON that fits the schema exactly, and nothing around it."
    )


def wanaku_differences(arguments: dict[str, str]) -> Iterator[str]:
    """Where a judge behind Wanaku would not see these arguments as they are."""
    limit = _WANAKU_ARGUMENT_BYTES
    for key, value in arguments.items():
        if (size := len(value.encode(errors="replace"))) > limit:
            yield f"Wanaku shows the judge only the first {limit} of the {size:,} bytes of `{key}`."
        elif "#" in value or "\n" in value or "\r" in value:
            yield f"Wanaku removes `#` and line breaks from `{key}` before the judge sees it."


def _escape(text: str, limit: int | None = None) -> str:
    """One line, so that no value can forge a line, a heading or a turn. It is never cut."""
    line = text if text.isprintable() else _UNSAFE.sub(_spelt_out, text)
    return (
        CONTROL_TOKEN.sub(lambda match: f"\\x{ord(match[0]):02x}", line)
        if "<" in line or "[" in line
        else line
    )


def _spelt_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def _tools(catalog: Catalog, request: Request, operation: str) -> list[Entry]:
    wanted = operation == "filter" or request.method == "tools/list"
    return offered_tools(catalog, request.namespace) if wanted else []


def _wanaku_clean(text: str, limit: int | None) -> str:
    return text[:limit].encode(errors="replace")[:limit].decode(errors="ignore").translate(_WANAKU_CLEANING)


def wanaku_turns(conversation: Conversation) -> list[tuple[Message, ...]]:
    """Each request's own messages, repeats and all, and only those whose content is a string."""
    return [
        tuple(
            Message(item["role"], item["content"])
            for item in read_turns(record.sent())
            if isinstance(item.get("content"), str) and item["content"]
        )
        for record in reversed(list(conversation.interactions()))
    ]


def _wanaku_tools(catalog: Catalog, request: Request, operation: str) -> list[Entry]:
    namespaces = catalog.namespaces if operation == "filter" else ()
    return [tool for namespace in namespaces for tool in catalog.listed("tool", namespace)]


WORKBENCH = PromptStyle(_escape, _tools, None, None, None, shows_namespace=True, correction=correction)
WANAKU = PromptStyle(
    _wanaku_clean,
    _wanaku_tools,
    _WANAKU_ARGUMENT_BYTES,
    1000,
    200,
    shows_namespace=False,
    correction=fenced_correction,
)
STYLES: dict[Target, PromptStyle] = {"workbench": WORKBENCH, "wanaku": WANAKU}
