"""Finding the caller of each request to the MCP and inference listeners.

The credential is taken out of the request here, so nothing behind this can pass it on or record it.
"""

import hashlib
import logging
import re
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.config.callers import FORBIDDEN, SHORTEST_KEY, Oidc, forbidding
from gateway.mcp.protocol import METADATA_PATH, refusal
from gateway.model import jsontext
from gateway.model.caller import ANONYMOUS, KEY_HEADER, SCOPE_KEY, Caller
from gateway.model.reasons import DENIED
from gateway.service import Service
from gateway.web.mcp import STILL_ADMITTED, namespace_in

if TYPE_CHECKING:
    from gateway.web.oidc import Provider

log = logging.getLogger(__name__)

_KEY_HEADER = KEY_HEADER.lower().encode()
_HOST = re.compile(r"[\w.:\[\]-]{1,260}", re.ASCII)


def sample_id(key: bytes) -> str:
    """The id goes into the audit log, so it must not give the key away."""
    return f"sample-{hashlib.sha256(key).hexdigest()[:24]}"


class _Refused(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        self.status, self.reason, self.message = status, reason, message


class Callers:
    """Those that the service's files declare at this moment."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._hidden: set[str] = set()
        self.provider: Provider | None = None
        self._read()

    def _read(self) -> None:
        self._files = files = self._service.active.files
        self.settings = settings = files.settings
        self.declared = settings.declares_callers
        # By hash, so that the time of a look-up says nothing about a key.
        self._by_key = {
            hashlib.sha256(key.encode()).digest(): Caller(name, tuple(settings.callers[name].roles))
            for key, name in files.caller_keys.items()
        }
        if new := files.caller_keys.keys() - self._hidden:
            self._hidden |= new
            self._service.hide(*new)
        if settings.oidc != (self.provider and self.provider.settings):
            self.close()
            self.provider = _provider(settings.oidc) if settings.oidc else None

    @property
    def are_required(self) -> bool:
        return self.declared or self._service.reloader.had_callers.value

    def follow_reload(self) -> None:
        if self._service.active.files is not self._files:
            self._read()

    def close(self) -> None:
        if self.provider:
            self.provider.close()

    def known(self, credential: bytes) -> Caller | None:
        """Without asking the provider."""
        if caller := self._by_key.get(hashlib.sha256(credential).digest()):
            return caller
        # The management API issues a sample's key, which is good for one call.
        if (samples := self._service.samples) and (sample := samples.get(sample_id(credential))):
            return sample.caller or ANONYMOUS
        return self.provider.known(credential) if self.provider else None

    async def verify(self, credential: bytes) -> Caller:
        if not self.provider:
            raise _Refused(401, "invalid_token", "no caller has this key")
        from gateway.web.oidc import InvalidToken, ProviderDown

        try:
            return await self.provider.verify(credential)
        except InvalidToken as error:
            raise _Refused(401, "invalid_token", f"the token is refused: {error}") from None
        except ProviderDown:
            message = "the token cannot be checked, because its provider's keys cannot be fetched"
            raise _Refused(503, "provider_unavailable", message) from None


def _provider(settings: Oidc) -> "Provider":
    from gateway.web.oidc import Provider  # PyJWT is slow to import.

    provider = Provider(settings)
    provider.refresh()  # A wrong issuer shows in the log at once.
    return provider


class Authentication:
    def __init__(self, app: ASGIApp, callers: Callers, *, is_mcp: bool) -> None:
        self._app = app
        self._callers = callers
        self._is_mcp = is_mcp

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        callers = self._callers
        callers.follow_reload()
        oidc = callers.settings.oidc
        if oidc and self._is_mcp and scope["method"] == "GET" and scope["path"].startswith(METADATA_PATH):
            return _metadata(scope, oidc)(scope, receive, send)
        credential = self._take_credential(scope)
        if caller := self._known(credential):
            return self._next(scope, credential, caller)(scope, receive, send)
        return self._verify_first(credential, scope, receive, send)

    async def _verify_first(self, credential: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            app = self._next(scope, credential, await self._verify(credential))
        except _Refused as refused:
            app = self._answer(scope, refused)
        await app(scope, receive, send)

    def _next(self, scope: Scope, credential: bytes, caller: Caller) -> ASGIApp:
        if caller.name and (message := self._forbidding(caller, scope["path"])):
            return self._answer(scope, _Refused(403, FORBIDDEN, message))
        scope[SCOPE_KEY], scope[STILL_ADMITTED] = (
            caller,
            partial(self._admits, credential, caller, scope["path"]),
        )
        return self._app

    def _take_credential(self, scope: Scope) -> bytes:
        """On the inference listener, and wherever no callers are declared, Authorization is not ours."""
        headers = scope["headers"]
        given = (
            [value for name, value in headers if name == _KEY_HEADER] if _KEY_HEADER in dict(headers) else []
        )
        if not given and self._is_mcp and self._callers.declared:
            given = [v for name, v in headers if name == b"authorization" and v[:7].lower() == b"bearer "]
        if not given:
            return b""
        credential = b",".join(given).strip()  # A repeated header matches no credential.
        if credential[:7].lower() == b"bearer ":
            credential = credential[7:].strip()
        # A client may send its key a second time, as the API key that it is required to have.
        scope["headers"] = [
            (name, value)
            for name, value in headers
            if name != _KEY_HEADER and not (len(credential) >= SHORTEST_KEY and credential in value)
        ]
        return credential

    def _known(self, credential: bytes) -> Caller | None:
        if not self._callers.are_required:
            return ANONYMOUS
        return self._callers.known(credential)

    async def _verify(self, credential: bytes) -> Caller:
        if not self._callers.declared:
            message = "this gateway's last caller was removed. Declare a caller, or restart the gateway"
            raise _Refused(401, "unauthenticated", message)
        if not credential:
            how = "Authorization or X-Workbench-Key" if self._is_mcp else "X-Workbench-Key"
            raise _Refused(401, "unauthenticated", f"this gateway needs a caller's key or token, in {how}")
        return await self._callers.verify(credential)

    def _forbidding(self, caller: Caller, path: str) -> str | None:
        if not (caller.name and self._is_mcp and (namespace := namespace_in(path))):
            return None
        settings = self._callers.settings
        return forbidding(settings.callers, settings.oidc, caller, namespace)

    def _admits(self, credential: bytes, caller: Caller, path: str) -> bool:
        self._callers.follow_reload()
        return self._known(credential) == caller and not self._forbidding(caller, path)

    def _answer(self, scope: Scope, refused: _Refused) -> Response:
        """A JSON-RPC error. Clients of model servers look for `error.message` too."""
        log.info("Refused a request from %s: %s.", (scope.get("client") or "?")[0], refused.message)
        headers = {"Retry-After": "5"} if refused.status == 503 else {}
        if refused.status == 401:
            terms = {"realm": "workbench"}
            if refused.reason == "invalid_token":
                terms["error"] = refused.reason
            if (oidc := self._callers.settings.oidc) and self._is_mcp:
                terms["resource_metadata"] = _origin(scope, oidc) + METADATA_PATH + quote(scope["path"])
                if oidc.login_scopes:
                    terms["scope"] = " ".join(oidc.login_scopes)
            headers["WWW-Authenticate"] = "Bearer " + ", ".join(f'{k}="{v}"' for k, v in terms.items())
        error = refusal(DENIED, refused.reason, refused.message).error
        body = jsontext.encode({"jsonrpc": "2.0", "id": None, "error": error})
        return Response(body, refused.status, headers, "application/json")


def _origin(scope: Scope, oidc: Oidc) -> str:
    """As the client wrote it. Whoever forges these headers misleads only themselves."""
    headers = Headers(scope=scope)
    host = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    host = host if _HOST.fullmatch(host) else headers.get("host", "")
    is_secure = "https" in (scope["scheme"], headers.get("x-forwarded-proto"))
    return (
        f"{'https' if is_secure or f'{oidc.audience}/'.startswith(f'https://{host}/') else 'http'}://{host}"
    )


def _metadata(scope: Scope, oidc: Oidc) -> Response:
    """RFC 9728. A client asks the provider for a token whose audience is `resource`."""
    asked = _origin(scope, oidc) + quote(scope["path"].removeprefix(METADATA_PATH))
    metadata = {
        "resource": oidc.audience if f"{asked}/".startswith(f"{oidc.audience.rstrip('/')}/") else asked,
        "authorization_servers": [oidc.issuer],
        "bearer_methods_supported": ["header"],
        **({"scopes_supported": oidc.login_scopes} if oidc.login_scopes else {}),
    }
    return JSONResponse(metadata, headers={"Cache-Control": "no-store"})
