"""A storage whose documents and components are encrypted.

All of them are: a forward's address can hold a credential, and so can a rule, a prompt or an action.
"""

import asyncio
from contextlib import suppress

from gateway.state.errors import Unreadable
from gateway.state.sealing import Seal
from gateway.state.storage import Components, Storage, Stored

MARK = b"sealed:1:"
"""What release 0.1.0 stored begins as JSON or WebAssembly does."""


class SealedStorage:
    def __init__(self, plain: Storage, seal: Seal) -> None:
        self.plain, self.seal = plain, seal
        self.shared = plain.shared
        self.place, self.versions, self.close = plain.place, plain.versions, plain.close
        self.stamp = plain.stamp

    def sealed(self, content: bytes) -> bytes:
        return MARK + self.seal.close(content)

    def opened(self, content: bytes) -> bytes:
        """Raises ValueError."""
        if not (isinstance(content, bytes) and content.startswith(MARK)):
            raise ValueError("it is not sealed")
        return self.seal.open(content.removeprefix(MARK))

    async def read(self, name: str) -> Stored:
        version, content = await self.plain.read(name)
        try:
            return Stored(version, self.opened(content)) if version else Stored()
        except ValueError as error:
            raise Unreadable(self.place(name), error) from None

    async def write(self, name: str, expected: int, new: Stored, components: Components | None) -> bool:
        if components:
            components = {sha256: await self._if_new(sha256, wasm) for sha256, wasm in components.items()}
        return await self.plain.write(
            name, expected, Stored(new.version, self.sealed(new.content)), components
        )

    async def _if_new(self, sha256: str, wasm: bytes | None) -> bytes | None:
        """Only a write of the document removes a component, and that would make this write fail."""
        if wasm and wasm != await self.component(sha256):
            return await asyncio.to_thread(self.sealed, wasm)
        return None

    async def component(self, sha256: str) -> bytes | None:
        """A damaged one counts as missing, so that the same bytes from a file can replace it."""
        if content := await self.plain.component(sha256):
            with suppress(ValueError):
                return await asyncio.to_thread(self.opened, content)
        return None
