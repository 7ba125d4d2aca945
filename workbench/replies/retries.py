"""Waiting out a rate limit, within bounds."""

import asyncio
import math
import time

from gateway.engines.outbound import HttpCall, HttpReply, Outbound

MOST_RETRIES = 4
LONGEST_WAIT_SECONDS = 60
FIRST_WAIT_SECONDS = 0.5
# A spent quota also answers 429. Once this many requests in a row have run out of retries, we stop waiting.
_HOPELESS = 3


class RetryingOutbound:
    """When a server asks one request to wait, all requests to it do."""

    def __init__(self, outbound: Outbound) -> None:
        self.retries = 0
        self._outbound = outbound
        self._not_before: dict[str, float] = {}
        self._given_up: dict[str, int] = {}

    async def post(self, call: HttpCall) -> tuple[HttpReply, float]:
        """The last reply, and the milliseconds that it alone took."""
        server, attempt = call.connection.name, 0
        while True:
            while (wait := self._not_before.get(server, 0) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            started = time.perf_counter()
            reply = await self._outbound.post(call)
            ms = (time.perf_counter() - started) * 1000
            if not (reply.status in (429, 529) or (reply.status == 503 and reply.retry_after)):
                self._given_up[server] = 0
                return reply, ms
            wait, given_up = _wait(reply.retry_after, attempt), self._given_up.get(server, 0)
            if attempt == MOST_RETRIES or wait > LONGEST_WAIT_SECONDS or given_up >= _HOPELESS:
                self._given_up[server] = given_up + 1
                return reply, ms
            self._not_before[server] = max(self._not_before.get(server, 0), time.monotonic() + wait)
            self.retries += 1
            attempt += 1


def _wait(retry_after: str | None, attempt: int) -> float:
    """`Retry-After` is a number of seconds or a date."""
    from email.utils import parsedate_to_datetime

    for seconds in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        try:
            if not math.isnan(wait := seconds(retry_after or "")):
                return max(wait, 0.0)
        except ValueError:
            continue
    return FIRST_WAIT_SECONDS * 2.0**attempt
