"""HTTP headers that repeat parts of a request's body, and those that may pass on to an upstream.

The body alone decides. A client's copies are only checked against it, and an upstream's are made from it.
"""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from gateway.http_client import TOKEN
from gateway.mcp.protocol import HEADER_MISMATCH, Headers, JsonObject, RpcError, refusal
from gateway.model.jsonvalue import members

NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
HEADERS_LABEL = "wanaku.forward_headers"

_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NEVER_FORWARDED = re.compile(
    r"(mcp|content|proxy|accept)-.*|accept|connection|expect|host|keep-alive|last-event-id"
    r"|te|trailer|transfer-encoding|upgrade"
)
_PER_REQUEST = re.compile(
    r"b3|baggage|dpop|sentry-trace|traceparent|tracestate|x-amzn-trace-id|x-b3-.*|x-cloud-trace-context"
    r"|x-correlation-id|x-request-id"
)

Mirrors = tuple[tuple[str, tuple[str, ...]], ...]
"""For each argument that a tool marks with `x-mcp-header`: the header's name and the argument's path."""


def encode_value(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not _ENCODED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def decode_value(header: str) -> str | None:
    """None if it claims to be base64 and is not."""
    if not (encoded := _ENCODED.fullmatch(header)):
        return header
    try:
        return base64.b64decode(encoded[1], validate=True).decode(errors="surrogatepass")
    except ValueError:
        return None


def mismatch(header: str) -> RpcError:
    message = f"the {header} header is missing or does not match the request's body"
    return refusal(HEADER_MISMATCH, "header_mismatch", message, status=400)


def check_routing(headers: Headers, method: str, params: JsonObject, *, required: bool) -> None:
    if headers.get("mcp-method", None if required else method) != method:
        raise mismatch("Mcp-Method")
    if method in NAMED_BY and (target := params.get(NAMED_BY[method])) is not None:
        name = headers.get("mcp-name")
        if required if name is None else decode_value(name) != target:
            raise mismatch("Mcp-Name")


def routing(method: str, params: JsonObject) -> Headers:
    if method in NAMED_BY:
        return {"mcp-method": method, "mcp-name": encode_value(params[NAMED_BY[method]])}
    return {"mcp-method": method}


def mirrors_of(tool: JsonObject) -> Mirrors:
    def walk(schema: JsonObject, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        if path and isinstance(token := schema.get("x-mcp-header"), str) and TOKEN.fullmatch(token):
            yield f"mcp-param-{token.lower()}", path
        properties = members(schema, "properties")
        for name in properties:
            yield from walk(members(properties, name), (*path, name))

    return tuple(walk(members(tool, "inputSchema"), ()))


def _scalar(arguments: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        arguments = arguments.get(name) if isinstance(arguments, dict) else None
    return None if isinstance(arguments, dict | list) else arguments


def _render(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def mirrored(mirrors: Mirrors, arguments: JsonObject) -> Headers:
    values = ((name, _scalar(arguments, path)) for name, path in mirrors)
    return {name: encode_value(_render(value)) for name, value in values if value is not None}


def check_mirrored(headers: Headers, mirrors: Mirrors, arguments: JsonObject) -> None:
    for name, path in mirrors:
        value, header = _scalar(arguments, path), headers.get(name)
        if value is None or header is None:
            agree = value is header
        elif type(value) in (int, float) and _PLAIN_NUMBER.fullmatch(header):
            agree = Decimal(header) == Decimal(str(value))
        else:
            agree = decode_value(header) == _render(value)
        if not agree:
            raise mismatch(name)


def passed_on(allowed: Iterable[str], labels: Mapping[str, str]) -> frozenset[str]:
    """The client headers that a forward gets: none that belongs to the connection or to the protocol."""
    listed = ",".join((*allowed, labels.get(HEADERS_LABEL, ""))).lower().replace(",", " ").split()
    return frozenset(name for name in listed if not _NEVER_FORWARDED.fullmatch(name))


def identity_in(headers: Headers) -> Headers:
    """Those that may say who is asking."""
    return {name: value for name, value in headers.items() if not _PER_REQUEST.fullmatch(name)}
