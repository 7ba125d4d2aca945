"""A blocking client of the management API, ours or Wanaku's."""

import base64
import json
import re
import ssl
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote

import httpx

from gateway.approver_keys import KEY_HEADER
from gateway.management_token import found_token, proof
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.network import BAD_PROXY, is_loopback, proxy_for

DEFAULT_URL = "http://localhost:8080"

# An update compiles its components before it answers, and a new forward is discovered.
_TIMEOUT = httpx.Timeout(300, connect=10)
_FOR_APPROVERS = ("/api/v1/approvals", "/api/v1/approvers")


class ApiError(Error):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """None if the gateway did not answer."""


class _FoundToken(httpx.Auth):
    """Proves that it has the user's own token, as `gateway.management_token` describes."""

    _last: tuple[str, str] | None = None
    """An IP address, and the proof that holds there."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        response = yield self._with_proof(request)
        challenge = re.search(r'challenge="(\w+)"', response.headers.get("www-authenticate", ""))
        if response.status_code != 401 or not challenge or not (token := found_token()):
            return
        try:
            host, port, *_ = response.extensions["network_stream"].get_extra_info("server_addr")
        except OSError:  # It has hung up.
            return
        self._last = host, proof(token, challenge[1], host, port)
        yield self._with_proof(request)

    def _with_proof(self, request: httpx.Request) -> httpx.Request:
        if last := self._last:
            # `localhost` has two addresses, and another program may listen on the other one.
            request.extensions = {"sni_hostname": request.url.host, **request.extensions}
            request.url = request.url.copy_with(host=last[0])
            request.headers["Authorization"] = f"Bearer {last[1]}"
        return request


class _Ipv4First(httpx.HTTPTransport):
    """For `localhost`. Windows tries ::1 first, and takes two seconds to find that nothing listens there."""

    def __init__(self, trust: ssl.SSLContext) -> None:
        super().__init__(trust, trust_env=False, local_address="0.0.0.0")
        self._any_family = httpx.HTTPTransport(trust, trust_env=False)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return super().handle_request(request)
        except httpx.ConnectError:
            return self._any_family.handle_request(request)

    def close(self) -> None:
        super().close()
        self._any_family.close()


class Client:
    """Each method returns the `data` of the answer, or raises ApiError.

    Without a `token`, it finds that of the user's own gateways on loopback. With an empty one, it uses none.
    """

    def __init__(self, url: str = DEFAULT_URL, token: str | None = None) -> None:
        if url.removeprefix(":").isdecimal():
            # A port alone, as `serve` takes it. As a host, the number would be an IPv4 address.
            url = f"127.0.0.1:{url.removeprefix(':')}"
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            raise ApiError(f"The gateway's address is not a URL. Write it like {DEFAULT_URL}.") from None
        if token and not (token.isascii() and token.strip().isprintable()):
            raise ApiError("The token holds a character that no token has. Copy it again.")
        self.url = str(address.copy_with(username=None, password=None)).rstrip("/")
        is_local = is_loopback(address.host)
        self._approver_key = ""
        try:
            proxy = httpx.Proxy(via) if (via := proxy_for(self.url)) else None
            if proxy and proxy.url.scheme not in ("http", "https"):
                raise ValueError
        except (ValueError, httpx.InvalidURL):
            raise ApiError(f"Cannot reach {self.url}: {BAD_PROXY}.") from None
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Of nobody: loading authorities takes time.
        if address.scheme == "https":
            from gateway.http_client.tls import system_context

            trust = system_context()
        self._http = httpx.Client(
            auth=_FoundToken() if token is None and is_local and not address.userinfo else None,
            base_url=address,
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            timeout=_TIMEOUT,
            proxy=proxy,
            trust_env=False,
            verify=trust,
            transport=_Ipv4First(trust) if address.host == "localhost" else None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """`path` is under /api/v1. A query parameter that is None is left out."""
        return self._send(method, f"/api/v1/{path.lstrip('/')}", body, query)

    def _send(self, method: str, path: str, body: Any, query: Mapping[str, Any]) -> Any:
        headers = {"Content-Type": "application/json"}
        if self._approver_key and path.startswith(_FOR_APPROVERS):
            headers[KEY_HEADER] = self._approver_key
        try:
            response = self._http.request(
                method,
                path,
                content=None if body is None else jsontext.encode(body),
                params=_given(**query) or None,
                headers=headers,
            )
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise ApiError(f"No answer from {self.url} ({cause}). Is the gateway running there?") from None
        try:
            envelope = json.loads(response.content, parse_float=jsontext.loads)
            data, error_text = envelope["data"], envelope["error"]
        except (ValueError, TypeError, KeyError):
            message = f"{self.url} answered HTTP {response.status_code}, and not as a management API does."
            raise ApiError(f"{message} Check the port.", response.status_code) from None
        if not response.is_success:
            raise ApiError(str(error_text), response.status_code)
        return data

    def health(self) -> Any:
        return self._send("GET", "/health", None, {})

    def evaluators(self) -> Any:
        return self.request("GET", "evaluators")

    def update_evaluators(self, evaluators: Sequence[Any], expected_revision: int | None = None) -> Any:
        return self.request(
            "PUT", "evaluators", _given(evaluators=evaluators, expected_revision=expected_revision)
        )

    def revisions(self) -> Any:
        return self.request("GET", "evaluators/revisions")

    def revision(self, revision: int | str = "active") -> Any:
        return self.request("GET", _path("evaluators/revisions", revision))

    def component(self, sha256: str) -> bytes:
        """By a hash among a revision's `components`."""
        return base64.b64decode(self.request("GET", _path("evaluators/components", sha256))["wasm"])

    def rollback(self, revision: int, expected_revision: int | None = None) -> Any:
        path = _path("evaluators/revisions", revision) + "/activate"
        return self.request("POST", path, _given(expected_revision=expected_revision))

    def policy(self) -> Any:
        return self.request("GET", "action-policies")

    def update_policy(self, policy: Mapping[str, Any], expected_revision: int | None = None) -> Any:
        return self.request(
            "PUT", "action-policies", _given(policy=policy, expected_revision=expected_revision)
        )

    def status(self, namespace: str | None = None) -> Any:
        return self.request("GET", "evaluators/status", namespace=namespace)

    def bindings(self) -> Any:
        return self.request("GET", "evaluators/namespaces")

    def bind(self, namespace: str, conversation_id: str) -> Any:
        return self.request(
            "PUT", _path("evaluators/namespaces", namespace), {"conversation_id": conversation_id}
        )

    def unbind(self, namespace: str) -> Any:
        return self.request("DELETE", _path("evaluators/namespaces", namespace))

    def forwards(self) -> Any:
        return self.request("GET", "forwards")

    def add_forward(
        self,
        name: str,
        address: str,
        namespace: str | None = None,
        labels: Mapping[str, str] | None = None,
        replace: bool = False,
    ) -> Any:
        forward = _given(name=name, address=address, namespace=namespace, labels=labels)
        return self.request("POST", "forwards", forward, replace=replace or None)

    def refresh_forward(self, name: str) -> Any:
        return self.request("POST", _path("forwards", name) + "/refreshes")

    def remove_forward(self, name: str) -> Any:
        return self.request("DELETE", _path("forwards", name))

    def tools(self) -> Any:
        return self.request("GET", "tools")

    def enable_tool(self, name: str, namespace: str | None = None, enabled: bool = True) -> Any:
        path = _path("tools", name) + ("/enable" if enabled else "/disable")
        return self.request("PUT", path, namespace=namespace)

    def definition_changes(self) -> Any:
        return self.request("GET", "definition-changes")

    def accept_changes(self, ids: Sequence[str]) -> Any:
        return self.request("POST", "definition-changes/accept", {"ids": list(ids)})

    def use_approver_key(self, key: str) -> None:
        """It is sent to the routes for approvals alone. No client finds one by itself."""
        key, address = key.strip(), self._http.base_url
        if not (key and key.isascii() and key.isprintable()):
            raise ApiError("That is not an approver's key. Copy it again.")
        if address.scheme != "https" and not is_loopback(address.host):
            raise ApiError(
                f"Others on the network could read a key sent to {self.url}. Use https or a tunnel."
            )
        if (address.scheme, address.host) == ("http", "localhost"):
            # The name has two addresses, and an agent may listen on the one that the gateway does not.
            self._http.base_url = address.copy_with(host="127.0.0.1")
        self._approver_key = key

    @property
    def has_approver_key(self) -> bool:
        return bool(self._approver_key)

    def approvers(self) -> Any:
        return self.request("GET", "approvers")

    def approver(self) -> Any:
        """The name of the one whose key is in use."""
        return self.request("GET", "approvers/me")

    def approvals(self, status: str = "pending", caller: str | None = None) -> Any:
        return self.request("GET", "approvals", status=status, caller=caller)

    def approval(self, id: str, reveal: bool = False) -> Any:
        path = _path("approvals", id)
        return self.request("POST", f"{path}/reveal") if reveal else self.request("GET", path)

    def approve(self, id: str, accept_hidden: bool = False) -> Any:
        return self.request("POST", _path("approvals", id) + "/approve", {"accept_hidden": accept_hidden})

    def deny(self, id: str) -> Any:
        return self.request("POST", _path("approvals", id) + "/deny")

    def marks(self, caller: str | None = None, holder: str | None = None, mark: str | None = None) -> Any:
        return self.request("GET", "marks", caller=caller, holder=holder, mark=mark)

    def clear_marks(self, holder: str, caller: str = "") -> Any:
        return self.request("POST", "marks/clear", {"caller": caller, "holder": holder})

    def audit_events(self, **filters: Any) -> Any:
        """A page: `{events, offset, limit, total}`."""
        return self.request("GET", "audit/events", **filters)

    def metrics(self) -> Any:
        return self.request("GET", "metrics")

    def reload(self, force: bool = False) -> Any:
        return self.request("POST", "management/reload", force=force or None)


def _given(**members: Any) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def _path(collection: str, name: object) -> str:
    # Dots too, or a name such as `..` would be taken as a step up.
    return f"{collection}/{quote(str(name), safe='').replace('.', '%2E')}"
