"""Journals in Valkey: for each, a sorted set of positions and a hash of contents."""

from collections.abc import Sequence

from gateway.state.journals.interface import PAGE, Record
from gateway.state.valkey_connection import Valkey

# KEYS: positions, contents. ARGV: after, count.
_READ = """
if ARGV[1] ~= '0' and not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return false end
local found = {}
local positions = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. ARGV[1], '+inf', 'LIMIT', 0, ARGV[2])
for i, position in ipairs(positions) do
  found[i] = {position, redis.call('HGET', KEYS[2], position)}
end
return found
"""

# KEYS: positions, contents, names. ARGV: name, after, count, (position, content)..., positions to remove.
# A full server refuses a script at its first write or not at all.
_APPEND = """
if (redis.call('ZRANGE', KEYS[1], -1, -1)[1] or '0') ~= ARGV[2] then return 0 end
local last = 3 + 2 * ARGV[3]
for i = 4, last, 2 do
  redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
  redis.call('ZADD', KEYS[1], ARGV[i], ARGV[i])
end
for i = last + 1, #ARGV do
  redis.call('HDEL', KEYS[2], ARGV[i])
  redis.call('ZREM', KEYS[1], ARGV[i])
end
redis.call('HSET', KEYS[3], ARGV[1], redis.call('ZRANGE', KEYS[1], 0, 0)[1])
return 1
"""

# KEYS: positions, contents. ARGV: (position, content)...
_REPLACE = """
for i = 1, #ARGV, 2 do
  if redis.call('ZSCORE', KEYS[1], ARGV[i]) then redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
end
"""


class ValkeyJournals:
    def __init__(self, valkey: Valkey) -> None:
        self._valkey = valkey
        self._read, self._append, self._replace = map(
            valkey.redis.register_script, (_READ, _APPEND, _REPLACE)
        )

    def place(self) -> str:
        return self._valkey.place("journals")

    def stamp(self) -> object:
        return object()  # Only the server knows what other replicas have written.

    def _keys(self, name: str) -> list[str]:
        return self._valkey.keys(f"journal-positions:{name}", f"journal:{name}", "journals")

    async def read(self, name: str, after: int) -> Sequence[Record] | None:
        with self._valkey.reaching():
            found = await self._read(self._keys(name), [after, PAGE])
        return None if found is None else [Record(int(position), content) for position, content in found]

    async def append(self, name: str, after: int, records: Sequence[Record], remove: Sequence[int]) -> bool:
        arguments = [name, after, len(records), *(part for record in records for part in record), *remove]
        with self._valkey.reaching():
            return bool(await self._append(self._keys(name), arguments))

    async def replace(self, name: str, records: Sequence[Record]) -> None:
        with self._valkey.reaching():
            await self._replace(self._keys(name), [part for record in records for part in record])

    async def oldest(self) -> dict[str, int]:
        with self._valkey.reaching():
            found = await self._valkey.redis.hgetall(*self._valkey.keys("journals"))
        return {name.decode(): int(position) for name, position in found.items()}

    def close(self) -> None:
        """The connection is the state's."""
