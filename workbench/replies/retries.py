"""Waiting out a rate limit or a short outage, within bounds."""

import asyncio
import math
import time
from collections import defaultdict
from dataclasses import dataclass

from gateway.engines.outbound import HttpCall, HttpReply, Interrupted, Outbound
from gateway.engines.provider_errors import error_in
from workbench.replies.turns import turn_at

SUITE_SECONDS = 90.0
"""How long a server may give no answer. It outlasts a quota that is counted by the minute."""
ONE_CALL_SECONDS = 10.0
"""Somebody is watching."""
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 15.0
MOST_RETRIES = 40


@dataclass
class _Server:
    not_before: float = 0.0
    answered: float = 0.0
    """When it last answered any request."""
    is_given_up: bool = False


class RetryingOutbound:
    """When a server asks one request to wait, all requests to it do."""

    def __init__(self, outbound: Outbound, patience: float) -> None:
        self.retries = 0
        self._outbound, self._patience = outbound, patience
        self._servers: defaultdict[str, _Server] = defaultdict(_Server)

    async def post(self, call: HttpCall) -> tuple[HttpReply, float]:
        """The last reply, and the milliseconds that it alone took."""
        server, attempt, first_failure = self._servers[call.connection.name], 0, math.inf
        while True:
            async with turn_at(call.connection):
                while (wait := server.not_before - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                started = time.perf_counter()
                outcome: HttpReply | Interrupted
                try:
                    outcome = await self._outbound.post(call)
                except Interrupted as failure:
                    outcome = failure
            now, ms = time.monotonic(), (time.perf_counter() - started) * 1000
            wait, is_for_all = min(FIRST_WAIT_SECONDS * 2.0**attempt, LONGEST_WAIT_SECONDS), False
            if isinstance(outcome, HttpReply):
                if not ((error := error_in(outcome)) and error.may_pass):
                    server.answered, server.is_given_up = now, False
                    return outcome, ms
                wait = max(wait, _seconds(outcome.retry_after))
                is_for_all = error.status in (429, 529) or bool(outcome.retry_after)
            first_failure = min(first_failure, now)
            # While other requests get answers, this one is only waiting for its turn.
            server.is_given_up |= now + wait > max(first_failure, server.answered) + self._patience
            if server.is_given_up or attempt == MOST_RETRIES:
                if isinstance(outcome, Interrupted):
                    raise outcome
                return outcome, ms
            if is_for_all:
                server.not_before = max(server.not_before, now + wait)
            self.retries += 1
            attempt += 1
            await asyncio.sleep(wait)


def _seconds(retry_after: str | None) -> float:
    """`Retry-After` is a number of seconds or a date."""
    from email.utils import parsedate_to_datetime

    for seconds in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        try:
            if not math.isnan(wait := seconds(retry_after or "")):
                return max(wait, 0.0)
        except ValueError:
            continue
    return 0.0
