"""One client request, from its arrival to its answer."""

import asyncio
from typing import Any

from gateway.mcp.outlet import Outlet
from gateway.mcp.protocol import (
    LOGGED,
    META_CAPABILITIES,
    META_LOG_LEVEL,
    METHOD_NOT_FOUND,
    PROGRESS,
    Headers,
    Message,
    RpcError,
    member,
)
from gateway.mcp.sessions import Session, is_logged, relayable


class Exchange:
    def __init__(
        self,
        message: Message,
        namespace: str,
        headers: Headers,
        modern: bool,
        session: Session | None,
        outlet: Outlet,
    ) -> None:
        self.message = message
        self.id: str | int = message["id"]
        self.method: str = message["method"]
        self.params: Message = message.get("params") or {}
        self.meta: Message = self.params.get("_meta") or {}
        self.namespace = namespace
        self.headers = headers
        self.modern = modern
        self.session = session
        self.outlet = outlet
        self.cancelled = False
        self.task: asyncio.Task[Any] | None = None
        """Set while it may be interrupted. Judging never is, so every request is audited."""

    @property
    def capabilities(self) -> Message:
        if self.modern:
            declared = self.meta[META_CAPABILITIES]
            return relayable(declared) if declared else {}
        return self.session.capabilities if self.session else {}

    @property
    def log_level(self) -> str | None:
        if self.modern:
            return self.meta.get(META_LOG_LEVEL)
        return (self.session.log_level or "debug") if self.session else None

    def cancel(self) -> None:
        if self.task and not self.cancelled:
            self.task.cancel()
        self.cancelled = True

    def notify(self, message: Message) -> None:
        if message["method"] == PROGRESS:
            if (token := self.meta.get("progressToken")) is not None:
                self.outlet.push(message | {"params": member(message, "params") | {"progressToken": token}})
        elif message["method"] != LOGGED or is_logged(message, self.log_level):
            self.outlet.push(message)

    async def ask(self, method: str, params: Message) -> Message:
        if not self.session:
            raise RpcError(METHOD_NOT_FOUND, "a client without a session cannot be asked")
        return await self.session.ask(method, params, self.outlet)
