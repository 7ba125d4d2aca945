"""Reading what a client posts, and telling its era."""

from gateway.mcp.headers import check_routing, mismatch
from gateway.mcp.protocol import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY_VERSIONS,
    LOG_LEVELS,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    META_VERSION,
    MODERN,
    PARSE_ERROR,
    UNSUPPORTED_VERSION,
    Headers,
    JsonObject,
    RpcError,
    is_id,
    refusal,
)
from gateway.model import jsontext
from gateway.model.jsonvalue import members


def invalid(message: str) -> RpcError:
    return refusal(INVALID_REQUEST, "invalid_request", message, status=400)


def invalid_params(message: str, *, status: int = 200) -> RpcError:
    return refusal(INVALID_PARAMS, "invalid_params", message, status=status)


def check_size(body: bytes, most_values: int) -> None:
    if jsontext.has_more_values(body, most_values):
        message = (
            f"the body holds more than {most_values} JSON values (the limit body_values). "
            "Split the call, or send the data as one text"
        )
        raise refusal(INVALID_REQUEST, "body_too_large", message, status=413)


def parse(body: bytes) -> JsonObject:
    try:
        message = jsontext.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise refusal(
            PARSE_ERROR, "parse_error", f"the body is not valid JSON: {error}", status=400
        ) from None
    if isinstance(message, list):
        raise invalid("batches are not served; post one request at a time")
    if not isinstance(message, dict):
        raise invalid("the body must be a JSON-RPC object")
    return message


def check_shape(message: JsonObject) -> None:
    if message.get("jsonrpc") != "2.0":
        raise invalid('"jsonrpc" must be "2.0"')
    if "method" not in message and ("result" in message or "error" in message):
        return
    if not isinstance(method := message.get("method"), str):
        raise invalid('"method" must be a string')
    if not is_id(message.get("id")) and ("id" in message or not method.startswith("notifications/")):
        raise invalid('a request needs an "id" that is a string or an integer')
    if (params := message.get("params")) is not None and not isinstance(params, dict):
        raise invalid('"params" must be an object')
    if params and (meta := params.get("_meta")) is not None and not isinstance(meta, dict):
        raise invalid_params('"_meta" must be an object', status=400)


def check_era(message: JsonObject, headers: Headers) -> bool:
    """Whether a request is of the modern era. Raises if it breaks the rules of its own."""
    method, params = message["method"], message.get("params") or {}
    meta = members(params, "_meta")
    version = headers.get("mcp-protocol-version")
    if version is None or version in LEGACY_VERSIONS:
        has_session = "mcp-session-id" in headers or method == "initialize"
        if has_session or META_VERSION not in meta:
            check_routing(headers, method, params, required=False)
            return False
    if not (isinstance(meta.get(META_VERSION), str) and isinstance(meta.get(META_CAPABILITIES), dict)):
        raise invalid_params(f"params._meta must hold {META_VERSION} and {META_CAPABILITIES}", status=400)
    if version != meta[META_VERSION]:
        raise mismatch("MCP-Protocol-Version")
    check_routing(headers, method, params, required=True)
    if version != MODERN:
        raise refusal(
            UNSUPPORTED_VERSION,
            "unsupported_version",
            "unsupported protocol version",
            status=400,
            supported=[MODERN],
            requested=version,
        )
    if meta.get(META_LOG_LEVEL) not in (None, *LOG_LEVELS):
        raise invalid_params(f"{META_LOG_LEVEL} must be one of {', '.join(LOG_LEVELS)}", status=400)
    return True
