"""`tools.json`: a `tools/list` result. A tool may also carry the `namespace` and `labels` of its forward."""

from functools import lru_cache
from typing import Any

from pydantic import ConfigDict, Field

from gateway.config.connections import Name
from gateway.config.section import Section, parse
from gateway.config.servers import NamespaceName
from gateway.config.yamltext import Document
from gateway.model import jsontext
from gateway.model.catalog import Catalog, Entry
from gateway.model.errors import InvalidInput, Problem
from gateway.model.request import DEFAULT_NAMESPACE

CATALOG_NAME = "tools.json"


class _Tool(Section):
    model_config = ConfigDict(extra="ignore")

    name: Name
    description: str = ""
    namespace: NamespaceName = DEFAULT_NAMESPACE
    labels: dict[str, str] = Field(default_factory=dict)
    enabled: bool = True
    forward: str | None = Field(default=None, alias="forwardId")


@lru_cache(maxsize=4)
def read_catalog(text: str, file: str) -> Catalog:
    return Catalog(_entries(listed_tools(text, file), file))


def listed_tools(text: str, file: str) -> list[dict[str, Any]]:
    """From the result, the whole JSON-RPC answer, a management API answer, or a bare list."""
    try:
        data = jsontext.loads(text)
    except ValueError as error:
        raise InvalidInput(
            [Problem(f"not valid JSON: {error}. JSON has no comments, trailing commas or code fences.", file)]
        ) from None
    for wrapper in ("result", "data", "tools"):
        if isinstance(data, dict):
            data = data.get(wrapper, data)
    if not isinstance(data, list):
        raise InvalidInput([Problem('expected a tools/list result: {"tools": [{"name": ...}]}.', file)])
    return data


def _entries(tools: list[dict[str, Any]], file: str) -> list[Entry]:
    read = parse(list[_Tool], tools, Document(tools, file), ("tools",))
    ours = ("namespace", "labels", "enabled", "forwardId")
    return [
        Entry(
            "tool",
            {key: value for key, value in definition.items() if key not in ours},
            tool.namespace,
            tool.forward or tool.namespace,
            labels=tool.labels,
            enabled=tool.enabled,
        )
        for definition, tool in zip(tools, read, strict=True)
    ]
