"""One route of the API, declared once for the router, the audit trail and the OpenAPI document."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.config.section import parse
from gateway.http_client.buffers import REQUEST_DROPPED, NoRoom, request_hold
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.service import Rejected, Service
from gateway.service.auditing import Change
from gateway.state import Conflict, NotFound, Unavailable
from gateway.web.bodies import TooLarge, read_body
from gateway.web.envelope import answer, refuse

T = TypeVar("T")

PREFIX = "/api/v1"
MAX_BODY_BYTES = 1024 * 1024
_LONGEST_ERROR = 8000
_TARGET_TYPES = {"evaluator": "evaluator_configuration"}


class Forbidden(Error):
    pass


_STATUSES = {
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Rejected: 422,
    Unavailable: 503,
    NoRoom: 503,
    Error: 400,
}


@dataclass(slots=True)
class ApiRequest:
    service: Service
    request: Request
    revision: int | None = None
    """The revision that the call made, for its audit event."""
    subject: str | None = None
    """For that event too: the name of what was created, which the path does not hold."""
    attributes: Mapping[str, Any] | None = None
    """And what else it should tell, redacted."""

    @property
    def name(self) -> str:
        """The one parameter in the path."""
        [value] = self.request.path_params.values()
        return str(value)

    @property
    def namespace(self) -> str:
        return self.request.query_params.get("namespace") or DEFAULT_NAMESPACE

    @property
    def header_id(self) -> str | None:
        return self.request.headers.get("x-request-id")

    def flag(self, name: str) -> bool:
        return self.request.query_params.get(name, "").lower() in ("true", "1")

    async def body(self, shape: type[T], what: str, reshape: Callable[[Any], Any] = lambda data: data) -> T:
        """An empty body counts as `{}`. `reshape` is applied to a JSON object before it is checked."""
        content = await read_body(self.request.receive, MAX_BODY_BYTES)
        try:
            data = jsontext.loads(content.decode("utf-8-sig").strip() or "{}")
            return parse(shape, reshape(data) if isinstance(data, dict) else data)
        except InvalidInput as error:
            raise Error(f"invalid {what}: {'; '.join(map(str, error.problems))}") from None
        except ValueError as error:
            raise Error(f"invalid {what}: not valid JSON: {error}") from None


RouteFunction = Callable[[ApiRequest], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    function: RouteFunction
    """Returns the `data` of the answer. Its docstring is the summary."""
    data: Any = dict[str, Any]
    body: Any = None
    query: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    errors: tuple[int, ...] = ()
    audit: str | None = None
    """For a change: the audit event's operation. Its first word gives the event's target type."""

    def route(self, service: Service) -> Route:
        async def endpoint(request: Request) -> Response:
            return await self._serve(ApiRequest(service, request))

        return Route(PREFIX + self.path, endpoint, methods=[self.method])

    async def _serve(self, call: ApiRequest) -> Response:
        if not self.audit:
            return await self._answer(call)
        target, request = self.audit.partition(".")[0], call.request
        asked = Change(
            self.audit,
            request.scope["path"],
            _TARGET_TYPES.get(target, target),
            call.header_id,
        )
        try:
            async with call.service.audit.changing(asked):
                response = await self._answer(call)
                asked.status, asked.revision = response.status_code, call.revision
                asked.attributes = call.attributes
                asked.target += f"/{call.subject}" if call.subject else ""
        except Unavailable as error:
            return _refusal(call, error)
        return response

    async def _answer(self, call: ApiRequest) -> Response:
        try:
            await call.service.catch_up()  # So that a client reads its own writes behind a load balancer.
            response = answer(await self.function(call))
            # The outcome of a change is always told.
            request_hold.get().resize(len(response.body), REQUEST_DROPPED if self.method == "GET" else None)
            return response
        except ClientDisconnect:
            return refuse(400, "the request was cut short")
        except Error as error:
            return _refusal(call, error)


def _refusal(call: ApiRequest, error: Error) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return refuse(status, call.service.redactor.text(str(error))[:_LONGEST_ERROR])


class Api(list[Operation]):
    def __call__(self, method: str, path: str, **details: Any) -> Callable[[RouteFunction], RouteFunction]:
        def declare(function: RouteFunction) -> RouteFunction:
            self.append(Operation(method, path, function, **details))
            return function

        return declare


NAMESPACE_QUERY = {"namespace": {"type": "string", "default": DEFAULT_NAMESPACE}}
