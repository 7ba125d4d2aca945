"""Calls that a running gateway judged, as results. They show what the gateway has redacted."""

import base64
import logging
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import members
from gateway.model.request import Request
from gateway.model.trace import Evaluation
from gateway.model.world import Situation
from gateway.redaction import Redactor
from workbench.calls import Call, checked_caller, written_caller
from workbench.captured import Original, refuse_unless_a_call
from workbench.client import Client
from workbench.display.lists import ShownList
from workbench.launch.options import KEPT_CALLS
from workbench.result import Result

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.2


class _Live(Result):
    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(msgspec.convert(data["evaluation"], Evaluation))
        self._packed: list[str] = data["original"]

    @property
    def original(self) -> Original:
        refuse_unless_a_call(self.request)
        namespace, caller, params, chat, circumstances, rules, removed = (
            jsontext.loads(base64.b64decode(part)) for part in self._packed
        )
        request = Request(self.request.method, params, namespace, caller=checked_caller(caller))
        call = Call(request, tuple(chat or ()), situation=Situation()).given(circumstances)
        redactor = Redactor(**rules).learning(removed)
        return replace(Original.of(call, self._judged, redactor), lacks_conversation=chat is None)


class Observed(_Live):
    """A call of any client."""

    template = "observed"

    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data)
        self.number: int = data["number"]
        """Counted from 1. A gap means that calls came faster than they were fetched."""
        self.time = datetime.fromtimestamp(data["time"]).astimezone()
        self.conversation: str | None = data["conversation"]
        """The id of the likeliest one, if the call has any."""
        self.error: str | None = data["error"]
        """As for `Sent`. A call that is still under way has none yet, and a later `traffic` may give one."""


class Sent(_Live):
    """A call of our own, with what came back."""

    template = "sent"

    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data)
        self.response: dict[str, Any] = data["response"]
        """The JSON-RPC message that the client got: the upstream's `result`, or an `error`."""

    @property
    def error(self) -> str | None:
        """Why a call that was let through has no result, such as an unknown tool or a server that is down."""
        return self.response["error"].get("message") if self.allowed and "error" in self.response else None

    @property
    def received(self) -> dict[str, Any] | None:
        """The upstream's result, as the client got it."""
        return self.response.get("result")


class Traffic(ShownList[Observed]):
    """The latest calls, oldest first."""

    template = "traffic"

    def __init__(self, calls: Iterable[Observed] = (), total: int = 0, version: int = 0) -> None:
        super().__init__(calls)
        self.total = total
        """How many calls the gateway has judged."""
        self.version = version
        """Grows with each call, and when one turns out to have no result."""

    @classmethod
    def fetch(cls, client: Client, since: int | None) -> "Traffic":
        """The calls that are new or have changed since that version."""
        data = client.request("GET", "launch/traffic", since=since)
        return cls(map(Observed, data["calls"]), data["count"], data["version"])

    def renewed(self, client: Client) -> "Traffic":
        """The same object if nothing has happened."""
        if (news := self.fetch(client, self.version)).version == self.version:
            return self
        calls = {each.number: each for each in (*self, *news)}
        return Traffic(map(calls.__getitem__, sorted(calls)[-KEPT_CALLS:]), news.total, news.version)

    def _part(self, items: tuple[Observed, ...]) -> "Traffic":
        return Traffic(items, self.total, self.version)


def announcement(call: Call) -> dict[str, Any]:
    """What a gateway must know of a sample before it arrives."""
    secrets = call.redactor.known_in(call.content) if call.redactor else []
    request = {key: getattr(call.request, key) for key in ("method", "params", "namespace", "time")}
    caller = written_caller(call.request.caller)
    announced = {"request": request, "caller": caller, "chat": call.history, "secrets": secrets}
    if call.stage:
        raise Error("A gateway cannot judge a result without running its call. Use project.run(...).")
    return announced | {"circumstances": None if call.situation is None else call.circumstances}


def as_message(request: Request) -> dict[str, Any]:
    """A captured call also names its client's protocol version and abilities, and those are not ours."""
    params = request.params
    if meta := members(params, "_meta"):
        own = {key: value for key, value in meta.items() if not key.startswith("io.modelcontextprotocol/")}
        params = params | {"_meta": own}
    return {"jsonrpc": "2.0", "id": 1, "method": request.method, "params": params}


def watch(client: Client, callback: Callable[[Observed], object]) -> Callable[[], None]:
    """Call back, on a thread, until the gateway stops or the returned function is called."""
    stopped = threading.Event()

    def follow(seen: Traffic) -> None:
        while not stopped.wait(WATCH_SECONDS):
            try:
                news = Traffic.fetch(client, seen.version)
            except (Error, RuntimeError):  # The gateway has gone, or its client is closed.
                return
            calls, seen = [call for call in news if call.number > seen.total], news
            for call in calls:
                try:
                    if not stopped.is_set():
                        callback(call)
                except Exception:
                    log.exception("A callback of Gateway.watch failed.")

    start = Traffic.fetch(client, None)
    threading.Thread(target=follow, args=(start,), name="workbench-watch", daemon=True).start()
    return stopped.set
