"""Making a GGUF file from a folder of safetensors."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gateway.model.errors import Error
from workbench.launch.local_model import gguf_file, ollama
from workbench.launch.local_model.gguf_file import Unconvertible
from workbench.launch.local_model.steps import Steps

SETTINGS = (
    "added_tokens.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
)
"""The files that are read besides the weights."""
_SMALL_BYTES = 2 * 10**9
_OLLAMAS_QUANTIZATIONS = ("Q4_K_M", "Q4_K_S", "Q8_0")


def weight_files(names: Iterable[str]) -> list[str]:
    """Some repositories also hold the same weights in another layout, under another name."""
    return sorted(
        name
        for name in names
        if name.startswith("model") and name.endswith(".safetensors") and "/" not in name
    )


class Conversion:
    """It is checked when it is made, for which `folder` needs only the SETTINGS. `size` is the weights'."""

    def __init__(
        self, name: str, folder: Path, size: int, quantization: str | None, scratch: Path, steps: Steps
    ) -> None:
        self._name, self._folder, self._scratch, self._steps = name, folder, scratch, steps
        with self._explained():
            self._config = json.loads((folder / "config.json").read_bytes())
            self._is_granite = self._config["architectures"] == ["GraniteForCausalLM"]
            four_bits = "Q4_0" if self._is_granite else "Q4_K_M"
            # Four bits spoil a model with under a billion parameters, which is quick anyway.
            self._quantization = quantization or ("Q8_0" if size < _SMALL_BYTES else four_bits)
            self._check()
        share = 0.55 if self._quantization == "Q8_0" else 0.35
        self.disk_bytes = int(size * (share if self._is_granite else 2 * (1 + share)))
        """The most that it writes. Ollama makes a copy at full size first, and stores each copy twice."""

    def write(self, output: Path) -> None:
        names = weight_files(path.name for path in self._folder.iterdir())
        files = [self._folder / name for name in names]
        with self._explained():
            if self._is_granite:
                from workbench.launch.local_model import granite

                granite.convert(self._config, self._folder, files, self._quantization, output, self._steps)
            else:
                self._steps.report(f"Converting to {self._quantization}")
                self._import(files, output)

    def _check(self) -> None:
        if "quantization_config" in self._config:
            raise Unconvertible("its weights are already quantized for another program")
        if self._is_granite:
            from workbench.launch.local_model import granite

            granite.check(self._config, self._folder, self._quantization)
            return
        if self._quantization not in _OLLAMAS_QUANTIZATIONS:
            raise Unconvertible(
                f"it can be made as {' or '.join(_OLLAMAS_QUANTIZATIONS)}, and not as {self._quantization}"
            )
        # Ollama has no list of what it can import, but it looks at the architecture before the weights.
        empty = self._scratch / "model.safetensors"
        empty.write_bytes(b"")
        try:
            self._import([empty], self._scratch / "nothing")
        except ollama.Refused as refusal:
            if "unsupported architecture" in str(refusal):
                raise

    def _import(self, weights: list[Path], output: Path) -> None:
        files = {
            path.name: path for path in (*map(self._folder.joinpath, SETTINGS), *weights) if path.exists()
        }
        if template := files.pop("chat_template.jinja", None):  # Ollama looks for it only in the older place.
            settings = json.loads((self._folder / "tokenizer_config.json").read_bytes())
            merged = files["tokenizer_config.json"] = self._scratch / "tokenizer_config.json"
            merged.write_text(json.dumps(settings | {"chat_template": template.read_text("utf-8")}))
        home = self._scratch / "ollama"
        server, api = ollama.start(None, None, self._steps, home)
        with closing(server):
            digests = {name: api.add_file(path, gguf_file.sha256(path)) for name, path in files.items()}
            api.create("imported", files=digests, quantize=self._quantization)
            [manifest] = (home / "store/manifests").glob("*/*/imported/*")
            layers: list[dict[str, Any]] = json.loads(manifest.read_bytes())["layers"]
            [digest] = (layer["digest"] for layer in layers if layer["mediaType"].endswith(".model"))
            shutil.move(home / "store/blobs" / digest.replace(":", "-"), output)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
            return
        except (Unconvertible, ollama.Refused) as error:
            cause = str(error).rstrip(".")
        except FileNotFoundError as error:
            cause = f"it has no {Path(error.filename).name}"
        except (ValueError, LookupError, TypeError) as error:
            cause = f"a part of it is missing or damaged ({type(error).__name__}: {error})"
        raise Error(
            f"{self._name} could not be converted: {cause}. "
            "Name a repository of its GGUF files instead, or one such file."
        )
