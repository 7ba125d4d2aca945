"""Listing everything that an upstream offers."""

import logging

from gateway.mcp.client.legacy import LegacySession
from gateway.mcp.client.session import UpstreamSession
from gateway.mcp.forward import Discovery, Forward, UpstreamError
from gateway.mcp.protocol import LISTS, META_SERVER, METHOD_NOT_FOUND, MODERN, JsonObject
from gateway.model.catalog import Entry
from gateway.model.jsonvalue import members

log = logging.getLogger(__name__)

MAX_PAGES = 10_000
MAX_ENTRIES = 100_000


async def list_everything(forward: Forward, session: UpstreamSession) -> Discovery:
    entries = []
    for method, (kind, _, identifier) in LISTS.items():
        if f"{kind}s" not in session.capabilities and kind != "tool":
            continue
        for item in await _list(session, method):
            if isinstance(item, dict) and all(_is_text(item.get(key)) for key in ("name", identifier)):
                entries.append(
                    Entry(kind, item, forward.namespace, forward.name, forward.location, forward.labels)
                )
            else:
                log.warning(
                    "Forward %s: skipped an item of %s that has no name or URI.", forward.name, method
                )
    return Discovery(tuple(entries), _describe(session))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""


async def _list(session: UpstreamSession, method: str) -> list[object]:
    items: list[object] = []
    cursors: set[str] = set()
    params: JsonObject = {}
    while True:
        response = await session.request(method, params, None, {}, session.options.limits.connect_seconds)
        code = members(response, "error").get("code")
        if code == METHOD_NOT_FOUND and not cursors:
            return []
        result = members(response, "result")
        if not isinstance(page := result.get(LISTS[method][1]), list):
            raise UpstreamError(
                f"it answered {method} with " + (f"error {code}" if type(code) is int else "no list")
            )
        items += page
        if len(items) > MAX_ENTRIES or len(cursors) >= MAX_PAGES:
            raise UpstreamError(f"its {method} has more than {MAX_ENTRIES} entries or {MAX_PAGES} pages")
        if not isinstance(cursor := result.get("nextCursor"), str):  # An empty cursor is a cursor.
            return items
        if cursor in cursors:
            raise UpstreamError(f"its {method} repeats a cursor, so the list would never end")
        cursors.add(cursor)
        params = {"cursor": cursor}


def _describe(session: UpstreamSession) -> JsonObject:
    server = members(session.offer, "serverInfo") or members(members(session.offer, "_meta"), META_SERVER)
    return {
        "serverName": server.get("name"),
        "version": server.get("version"),
        "protocolVersion": session.version if isinstance(session, LegacySession) else MODERN,
        "capabilities": sorted(session.capabilities),
        "extensions": sorted(members(session.capabilities, "extensions")),
        "instructions": session.offer.get("instructions"),
    }
