"""The tools that the gateway knows, in every namespace."""

from typing import cast

from ._host import call, text
from .types import ToolEntry


def list_tools() -> list[ToolEntry]:
    return cast("list[ToolEntry]", call("registry", "list_tools"))


def list_tools_in_namespace(namespace: str) -> list[ToolEntry]:
    return cast("list[ToolEntry]", call("registry", "list_tools_in_namespace", text(namespace)))


def get_tool(name: str) -> ToolEntry | None:
    return cast("ToolEntry | None", call("registry", "get_tool", text(name)))


def copy_tool_to_namespace(tool_name: str, target_namespace: str) -> bool:
    return bool(call("registry", "copy_tool_to_namespace", text(tool_name), text(target_namespace)))
