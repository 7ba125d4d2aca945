"""Storage in Valkey or Redis, which replicas share. Each change is one script, so it is atomic."""

import asyncio
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError

from gateway.model.errors import Error
from gateway.state.errors import Unavailable
from gateway.state.storage import Components, Record, Stored

TIMEOUT_SECONDS = 2.0

# KEYS: versions, then logs. ARGV: a position for each log.
_POLL = """
local answer = {redis.call('HGETALL', KEYS[1])}
for i = 2, #KEYS do answer[i] = redis.call('XRANGE', KEYS[i], '(' .. ARGV[i - 1], '+') end
return answer
"""

# KEYS: versions, documents. ARGV: name.
_READ = "return {redis.call('HGET', KEYS[1], ARGV[1]) or '0', redis.call('HGET', KEYS[2], ARGV[1]) or ''}"

# KEYS: versions, documents, and perhaps components. ARGV: name, expected, version, content, (hash, bytes)...
# A full server refuses a script at its first write or not at all.
_WRITE = """
if (redis.call('HGET', KEYS[1], ARGV[1]) or '0') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[4])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
if KEYS[3] then
  local named = {}
  for i = 5, #ARGV, 2 do
    named[ARGV[i]] = true
    if ARGV[i + 1] ~= '' then redis.call('HSET', KEYS[3], ARGV[i], ARGV[i + 1]) end
  end
  for _, hash in ipairs(redis.call('HKEYS', KEYS[3])) do
    if not named[hash] then redis.call('HDEL', KEYS[3], hash) end
  end
end
return 1
"""

# KEYS: log, sequences, this writer's last batch. ARGV: log's name, keep, batch, records as lines.
_APPEND = r"""
if ARGV[3] ~= '' then
  if redis.call('GET', KEYS[3]) == ARGV[3] then return end
  redis.call('SET', KEYS[3], ARGV[3], 'EX', 86400)
end
local sequence = tonumber(redis.call('HGET', KEYS[2], ARGV[1]) or '0')
for members in string.gmatch(ARGV[4], '{([^\n]+)') do
  redis.call('XADD', KEYS[1], '*', 'json', string.format('{"sequence":%d,', sequence) .. members)
  sequence = sequence + 1
end
redis.call('HSET', KEYS[2], ARGV[1], string.format('%d', sequence))
redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[2])
"""


class ValkeyStorage:
    shared = True

    def __init__(self, url: str) -> None:
        """`?prefix=NAME` in the URL lets several groups of replicas use one database."""
        address, _, query = re.sub("^valkey", "redis", url).partition("?")
        options = dict(parse_qsl(query))
        self._prefix = options.pop("prefix", "workbench")
        self._writer = secrets.token_hex(8)
        try:
            if "@" in query + urlsplit(address).path + urlsplit(address).fragment:
                raise ValueError("a password that ends the host early")
            pool = BlockingConnectionPool.from_url(
                f"{address}?{urlencode(options)}",
                max_connections=16,
                timeout=TIMEOUT_SECONDS,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
            )
            pool.make_connection()  # type: ignore[no-untyped-call]  # Refuses an unknown option.
        except (ValueError, TypeError, RedisError):
            raise Error(
                "The state URL is not valid. Write redis://[user:password@]host:port/database, rediss://... "
                "or unix:///path, with special characters percent-encoded."
            ) from None
        self._location = re.sub("//.*@", "//", address)
        self._redis: Any = Redis.from_pool(pool)
        self._poll, self._read, self._write, self._append = map(
            self._redis.register_script, (_POLL, _READ, _WRITE, _APPEND)
        )

    def _keys(self, *names: str) -> list[str]:
        return [f"{self._prefix}:{name}" for name in names]

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            yield
        except (RedisError, OSError) as error:
            raise Unavailable(f"The shared state at {self._location} is unavailable: {error}") from error
        finally:
            # redis-py sends with `wait_for`, which before Python 3.12 can swallow a cancellation.
            if task and task.cancelling() > cancellations:
                raise asyncio.CancelledError

    def place(self, name: str) -> str:
        return f"'{name}' under the prefix '{self._prefix}' at {self._location}"

    async def poll(self, after: Mapping[str, str]) -> tuple[dict[str, int], dict[str, list[Record]]]:
        with self._reaching():
            flat, *logs = await self._poll(
                self._keys("versions", *after), [position or "0-0" for position in after.values()]
            )
        versions = {name.decode(): int(version) for name, version in zip(flat[::2], flat[1::2], strict=True)}
        return versions, {
            log: [Record(position.decode(), fields[1]) for position, fields in entries]
            for log, entries in zip(after, logs, strict=True)
        }

    async def read(self, name: str) -> Stored:
        with self._reaching():
            version, content = await self._read(self._keys("versions", "documents"), [name])
        return Stored(int(version), content)

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        keys = self._keys("versions", "documents", *(() if components is None else ("components",)))
        pairs = [part for sha256, wasm in (components or {}).items() for part in (sha256, wasm or b"")]
        with self._reaching():
            return bool(await self._write(keys, [name, expected, new.version, new.content, *pairs]))

    async def component(self, sha256: str) -> bytes | None:
        with self._reaching():
            wasm: bytes | None = await self._redis.hget(*self._keys("components"), sha256)
        return wasm

    async def append(self, log: str, contents: Sequence[bytes], keep: int, batch: str = "") -> None:
        keys = self._keys(log, "sequences", f"last-batch:{self._writer}")
        with self._reaching():
            await self._append(keys, [log, keep, batch, b"\n".join(contents)])

    async def trim(self, log: str, oldest: str) -> None:
        with self._reaching():
            await self._redis.xtrim(*self._keys(log), minid=oldest, approximate=False)

    async def close(self) -> None:
        await self._redis.aclose()
