"""What Ollama must be told about a GGUF file. Reading it takes seconds, so the answer is kept."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gateway.files import cache_dir, write_atomic
from gateway.model.errors import Error
from workbench.launch.local_model.steps import Steps


class Unconvertible(Error):
    """Why safetensors cannot become a GGUF file, as the end of a sentence."""


class Description(msgspec.Struct, frozen=True):
    sha256: str
    chat_template: str
    """In Jinja, or empty."""
    bos_token: str
    """Empty if the tokenizer adds it to each prompt by itself."""
    eos_token: str


def require_gguf(file: Path) -> None:
    with file.open("rb") as content:
        if content.read(4) != b"GGUF":
            raise Error(f"{file} is not a GGUF file. Name a .gguf file, or a folder of safetensors.")


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def describe(file: Path, steps: Steps) -> Description:
    stat = file.stat()
    key = hashlib.sha256(repr((file.resolve(), stat.st_size, stat.st_mtime_ns)).encode()).hexdigest()[:16]
    kept = cache_dir("models/descriptions") / f"{key}.json"
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(kept.read_bytes(), type=Description)
    steps.report(f"Reading {file.name}")
    description = _read(file)
    write_atomic(kept, msgspec.json.encode(description))
    return description


def _read(file: Path) -> Description:
    import gguf

    try:
        fields = gguf.GGUFReader(file).fields
    except (ValueError, LookupError) as error:
        raise Error(f"{file} could not be read ({error}). Check that the model is whole.") from None

    def value(key: str, default: Any = None) -> Any:
        return fields[f"tokenizer.{key}"].contents() if f"tokenizer.{key}" in fields else default

    def token(kind: str) -> str:
        index = value(f"ggml.{kind}_token_id")
        return "" if index is None else str(fields["tokenizer.ggml.tokens"].contents(index))

    adds_bos = value("ggml.add_bos_token", value("ggml.model") != "gpt2" or value("ggml.pre") == "llama-bpe")
    return Description(
        sha256(file), value("chat_template", ""), "" if adds_bos else token("bos"), token("eos")
    )
