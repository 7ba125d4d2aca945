"""What the caller chose about how a model is served."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from gateway.model.errors import Error

OLLAMA, LLAMA_CPP = "ollama", "llama.cpp"


@dataclass(frozen=True)
class Options:
    server: str
    context: int
    max_tokens: int
    threads: int | None
    args: tuple[str, ...]

    @classmethod
    def checked(
        cls, server: str | None, context: int, max_tokens: int, threads: int | None, args: Sequence[str]
    ) -> Self:
        if isinstance(args, str):
            raise Error("args= takes a list, such as ['--flash-attn', 'on'].")
        server = server or (LLAMA_CPP if args else OLLAMA)
        if server not in (OLLAMA, LLAMA_CPP) and not str(server).startswith(("http://", "https://")):
            raise Error(f"server= takes '{OLLAMA}', '{LLAMA_CPP}' or a URL, as in 'http://localhost:11434'.")
        if args and server != LLAMA_CPP:
            raise Error("args= are flags of llama.cpp's server. Leave out args= or server=.")
        counts = {"context": context, "max_tokens": max_tokens, "threads": 1 if threads is None else threads}
        # llama.cpp takes a context of 0 for the model's own.
        for key, count in counts.items():
            if type(count) is not int or count < (0 if (key, server) == ("context", LLAMA_CPP) else 1):
                raise Error(f"{key}= takes a whole number above zero.")
        return cls(server, context, max_tokens, threads, tuple(map(str, args)))

    @property
    def url(self) -> str | None:
        """Of an Ollama that is already running."""
        return None if self.server in (OLLAMA, LLAMA_CPP) else self.server.rstrip("/").removesuffix("/v1")
