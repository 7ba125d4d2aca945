"""The trail in Valkey or Redis, which replicas share. Each change is one script, so it is atomic."""

from collections.abc import Sequence
from typing import Any

from gateway.state.audit.store import Batch, Contents, Edit
from gateway.state.valkey_connection import Valkey

_KEYS = ("head", "tail", "parts", "traces", "trace-keys", "pieces", "uses", "trace-bytes", "intents", "once")

# A full server refuses a script at its first write that can add data, and only if it has written nothing.
_PRELUDE = """
local head, tail, parts, traces, trace_keys, pieces, uses, trace_bytes, intents, once = unpack(KEYS)
local taken = 0
local function take() taken = taken + 1 return ARGV[taken] end
local function whole(number) return string.format('%d', number) end
"""

_APPEND = """
local at_least, count, lines, name, settled = tonumber(take()), tonumber(take()), take(), take(), take()
local first = math.max(redis.call('HINCRBY', head, 'end', 0), at_least)
for intent in string.gmatch(settled, '%S+') do redis.call('HDEL', intents, intent) end
if name ~= '' and redis.call('SADD', once, name) == 0 then return false end
if count > 0 then
  redis.call('XADD', tail, whole(first + count) .. '-0', 'lines', lines)
  redis.call('HSET', head, 'end', whole(first + count))
end
while taken < #ARGV do
  local event_id, shelf, keys, content = take(), take(), take(), take()
  redis.call('HSET', traces, event_id, content)
  redis.call('HSET', trace_keys, event_id, shelf .. ' ' .. keys)
  local size = #keys + #content
  for key in string.gmatch(keys, '%S+') do
    local piece = take()
    if redis.call('HINCRBY', uses, key, 1) == 1 then
      redis.call('HSET', pieces, key, piece)
      size = size + #piece
    end
  end
  redis.call('HINCRBY', trace_bytes, shelf, whole(size))
end
return first
"""

_CONTENTS = """
return {
  redis.call('HMGET', head, 'version', 'ledger', 'end', 'unstored'),
  redis.call('HGETALL', trace_bytes),
  take() == '1' and redis.call('XRANGE', tail, '-', '+') or {},
}
"""

# It trims first, so that a full server lets it run: it makes room.
_EDIT = """
local version, ledger, indexed, removed = tonumber(take()), take(), tonumber(take()), take()
if tonumber(redis.call('HGET', head, 'version') or '0') ~= version then return 0 end
redis.call('XTRIM', tail, 'MINID', whole(indexed + 1))
redis.call('HSET', head, 'version', whole(version + 1), 'ledger', ledger)
while taken < #ARGV do
  local name, content = take(), take()
  if content == '' then redis.call('HDEL', parts, name) else redis.call('HSET', parts, name, content) end
end
for event_id in string.gmatch(removed, '%S+') do
  local shelf, keys = string.match(redis.call('HGET', trace_keys, event_id) or '', '^(%S+) (.*)')
  if shelf then
    local size = #keys + redis.call('HSTRLEN', traces, event_id)
    redis.call('HDEL', traces, event_id)
    redis.call('HDEL', trace_keys, event_id)
    for key in string.gmatch(keys, '%S+') do
      if redis.call('HINCRBY', uses, key, -1) <= 0 then
        size = size + redis.call('HSTRLEN', pieces, key)
        redis.call('HDEL', pieces, key)
        redis.call('HDEL', uses, key)
      end
    end
    if redis.call('HINCRBY', trace_bytes, shelf, whole(-size)) <= 0 then
      redis.call('HDEL', trace_bytes, shelf)
    end
  end
end
return 1
"""

_TRACE = """
local event_id, found = take(), {}
local keys = string.match(redis.call('HGET', trace_keys, event_id) or '', ' (.*)')
if not keys then return false end
for key in string.gmatch(keys, '%S+') do found[#found + 1] = {key, redis.call('HGET', pieces, key) or ''} end
return {redis.call('HGET', traces, event_id), found}
"""


class ValkeyStore:
    def __init__(self, valkey: Valkey) -> None:
        self.place = valkey.place("audit:*")
        self._valkey = valkey
        self._keys = dict(zip(_KEYS, valkey.keys(*(f"audit:{name}" for name in _KEYS)), strict=True))
        self._scripts = {
            source: valkey.redis.register_script(_PRELUDE + source)
            for source in (_APPEND, _CONTENTS, _EDIT, _TRACE)
        }

    async def _run(self, script: str, *arguments: bytes | str | int) -> Any:
        with self._valkey.reaching():
            return await self._scripts[script](list(self._keys.values()), arguments)

    async def _command(self, command: str, key: str, *arguments: bytes | str | int) -> Any:
        with self._valkey.reaching():
            return await self._valkey.redis.execute_command(command, self._keys[key], *arguments)

    def append_at_once(self, batch: Batch) -> None:
        return None

    async def append(self, batch: Batch) -> int | None:
        traces: list[bytes | str] = []
        for each in batch.traces:
            traces += each.event_id, each.shelf, " ".join(each.pieces), each.content, *each.pieces.values()
        lines, settled = b"\n".join(batch.lines), " ".join(batch.settled)
        first: int | None = await self._run(
            _APPEND, batch.at_least, len(batch.lines), lines, batch.once, settled, *traces
        )
        return first

    async def contents(self, *, tail: bool) -> Contents:
        (version, ledger, end, unstored), sizes, batches = await self._run(_CONTENTS, int(tail))
        return Contents(
            int(version or 0),
            ledger or b"",
            int(end or 0),
            int(unstored or 0),
            {shelf.decode(): int(size) for shelf, size in zip(sizes[::2], sizes[1::2], strict=True)},
            [(int(position.partition(b"-")[0]), fields[1]) for position, fields in batches],
        )

    async def parts(self, names: Sequence[str]) -> list[bytes]:
        return [part or b"" for part in await self._command("HMGET", "parts", *names)] if names else []

    async def edit(self, edit: Edit) -> bool:
        parts = (each for part in edit.parts.items() for each in part)
        removed = " ".join(edit.removed_traces)
        return bool(await self._run(_EDIT, edit.version, edit.ledger, edit.indexed, removed, *parts))

    async def trace(self, event_id: str) -> tuple[bytes, dict[str, bytes]] | None:
        found = await self._run(_TRACE, event_id)
        return (found[0], {key.decode(): piece for key, piece in found[1]}) if found else None

    async def intend(self, name: str, line: bytes) -> None:
        await self._command("HSET", "intents", name, line)

    async def intents(self) -> dict[str, bytes]:
        return {name.decode(): line for name, line in (await self._command("HGETALL", "intents")).items()}

    async def count_unstored(self, events: int) -> None:
        await self._command("HINCRBY", "head", "unstored", events)

    async def checkpoint(self) -> None:
        """The server does its own."""

    async def close(self) -> None:
        """The pool belongs to the state."""
