"""Storage in Valkey or Redis, which replicas share. Each change is one script, so it is atomic."""

from gateway.state.storage import Components, Stored
from gateway.state.valkey_connection import Valkey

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


class ValkeyStorage:
    shared = True

    def __init__(self, valkey: Valkey) -> None:
        self._valkey = valkey
        self._redis, self._keys, self._reaching = valkey.redis, valkey.keys, valkey.reaching
        self._read, self._write = map(self._redis.register_script, (_READ, _WRITE))

    def place(self, name: str) -> str:
        return self._valkey.place(name)

    def stamp(self) -> object:
        return object()  # Only the server knows what other replicas have written.

    async def versions(self) -> dict[str, int]:
        with self._reaching():
            versions = await self._redis.hgetall(*self._keys("versions"))
        return {name.decode(): int(version) for name, version in versions.items()}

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

    async def close(self) -> None:
        await self._redis.aclose()
