"""Upstream servers and the namespaces that hold their tools."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, Field

from gateway.config.connections import HttpUrl, Name
from gateway.config.section import Section
from gateway.model.request import DEFAULT_NAMESPACE

NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
NAMESPACE_RULE = "a namespace is 1 to 63 of a-z, 0-9 and '-', with no '-' at either end."


def _namespace(name: str) -> str:
    if not NAMESPACE.fullmatch(name):
        raise ValueError(NAMESPACE_RULE)
    return name


def unsupported(feature: str) -> AfterValidator:
    """For a Wanaku setting that we lack, and that protects something."""

    def refuse(value: Any) -> Any:
        if value:
            raise ValueError(
                f"{feature} is a Wanaku feature that this gateway lacks, and ignoring it would drop a "
                "protection. Remove it, or run this file on Wanaku."
            )
        return value

    return AfterValidator(refuse)


NamespaceName = Annotated[str, AfterValidator(_namespace)]


class ForwardDefinition(Section):
    name: Name
    address: HttpUrl = Field(repr=False)
    namespace: NamespaceName = DEFAULT_NAMESPACE
    labels: dict[str, str] = Field(default={})
    credential_bindings: Annotated[Any, unsupported("Credential brokerage")] = Field(
        None, validation_alias=AliasChoices("credential_bindings", "credentialBindings"), exclude=True
    )


class HttpServer(ForwardDefinition):
    """A forward from an `mcpServers` file, which may hold fixed headers such as a token."""

    headers: dict[str, str] = Field(default={}, repr=False, exclude=True)


class NamespaceDefinition(Section):
    name: NamespaceName
    labels: dict[str, str] = Field(default={})
    auth_required: Annotated[bool, unsupported("OAuth on a namespace")] = Field(
        False, validation_alias=AliasChoices("auth_required", "authRequired"), exclude=True
    )
    audience: Annotated[str | None, unsupported("OAuth on a namespace")] = Field(None, exclude=True)


class StdioServer(Section):
    """A server that the gateway starts. Only files and the command line can name one."""

    command: Name
    """`{python}` stands for the interpreter that runs the gateway."""
    args: list[str] = Field(default=[], repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    """A value may be env:VARIABLE."""
    cwd: str | None = None
    namespace: NamespaceName = DEFAULT_NAMESPACE
    labels: dict[str, str] = Field(default={})
