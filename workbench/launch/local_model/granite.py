"""Turns the safetensors of a Granite 3 model into a GGUF file.

Ollama cannot import this architecture, and llama.cpp's converter needs PyTorch and transformers.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from workbench.launch.local_model.gguf_file import Unconvertible
from workbench.launch.local_model.steps import Steps

QUANTIZATIONS = ("Q4_0", "Q8_0")
_STORED = {"BF16": Type.BF16, "F16": Type.F16, "F32": Type.F32}
_SPLITTERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "refact"}
"""llama.cpp's name for each way in which Granite's tokenizers split a text."""
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    stored: Type
    content: NDArray[np.uint8]


def check(config: dict[str, Any], folder: Path, quantization: str) -> None:
    """Needs no weights, so that it can refuse before they are downloaded."""
    if quantization not in QUANTIZATIONS:
        raise Unconvertible(f"it can be made as {' or '.join(QUANTIZATIONS)}, and not as {quantization}")
    if config.get("rope_scaling"):
        raise Unconvertible("its rope_scaling is not supported")
    _splitter(json.loads((folder / "tokenizer.json").read_bytes()))


def convert(
    config: dict[str, Any], folder: Path, files: list[Path], quantization: str, output: Path, steps: Steps
) -> None:
    writer = gguf.GGUFWriter(output, "granite")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config["vocab_size"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    tensors = [tensor for file in files for tensor in _read(file)]
    for tensor in tensors:
        if not (name := names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))):
            raise Unconvertible(f"its tensor {tensor.name} is not one of Granite's")
        kind = _kind(tensor, quantization)
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)

    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    advance = steps.meter(f"Converting to {quantization}", sum(tensor.content.size for tensor in tensors))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tensors:
            rows = tensor.content.reshape(tensor.shape[0], -1)
            if count := heads.get(tensor.name.split(".")[-2]):
                # Hugging Face rotates a head's two halves against each other, and GGUF neighbours.
                rows = rows.reshape(count, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
            kind = _kind(tensor, quantization)
            pieces = (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE))
            made = [gguf.quantize(gguf.dequantize(piece, tensor.stored), kind) for piece in pieces]
            writer.write_tensor_data(np.concatenate(made))
            advance(tensor.content.size)
    finally:
        writer.close()


def _kind(tensor: _Tensor, quantization: str) -> Type:
    if len(tensor.shape) == 1:
        return Type.F32
    # The tables of tokens lose most from rounding.
    return Type[quantization] if ".layers." in tensor.name else Type.Q8_0


def _read(file: Path) -> Iterator[_Tensor]:
    """A safetensors file is the length of a JSON index, the index, and the tensors' bytes.

    The safetensors library gives numpy no bfloat16, which is what these models are stored in.
    """
    content = np.asarray(np.memmap(file, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if start > len(content):
        raise Unconvertible(f"{file.name} is not a whole safetensors file")
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] not in _STORED:
            raise Unconvertible(f"its tensor {name} is stored as {entry['dtype']}")
        first, last = (start + offset for offset in entry["data_offsets"])
        if last > len(content):
            raise Unconvertible(f"{file.name} is not a whole safetensors file")
        yield _Tensor(name, tuple(entry["shape"]), _STORED[entry["dtype"]], content[first:last])


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    texts, kinds = zip(
        *(tokens.get(i, (f"[PAD{i}]", gguf.TokenType.UNUSED)) for i in range(size)), strict=True
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer))
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    # The merges, the special tokens' ids and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _splitter(tokenizer: dict[str, Any]) -> str:
    whole = tokenizer.get("pre_tokenizer") or {}
    kinds = tuple(each.get("type") for each in whole.get("pretokenizers", [whole]))
    if kinds not in _SPLITTERS:
        raise Unconvertible("its tokenizer is not that of Granite 3")
    return _SPLITTERS[kinds]
