"""Other tests on a real model accept any reply, so they would pass on a wrongly converted one."""

import json

import httpx
import pytest

import workbench as wb

SENTENCE = "The seven purple llamas carried an old piano across a frozen river."
# With these, Granite computes what Llama does.
AS_GRANITE = {
    "architectures": ["GraniteForCausalLM"],
    "attention_multiplier": 64**-0.5,
    "embedding_multiplier": 1,
    "residual_multiplier": 1,
    "logits_scaling": 1,
}


def changed(safetensors, folder, **config):
    folder.mkdir()
    for file in safetensors.glob("*.json"):
        (folder / file.name).write_bytes(file.read_bytes())
    (folder / "model.safetensors").symlink_to(safetensors / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_bytes()) | config)
    )
    return folder


def repeated(model):
    messages = [{"role": "user", "content": f"Repeat this sentence exactly: {SENTENCE}"}]
    body = {"model": model.name, "messages": messages, "temperature": 0, "max_tokens": 40}
    reply = httpx.post(f"{model.url}/chat/completions", json=body, timeout=300, trust_env=False).json()
    return reply["choices"][0]["message"]["content"]


def test_a_model_that_ollama_imports_can_repeat_a_sentence(safetensors, empty_cache, tmp_path):
    folder = changed(safetensors, tmp_path / "llama")
    # Newer models keep their template in a file of its own.
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    (folder / "chat_template.jinja").write_text(settings.pop("chat_template"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    with wb.local_model(folder, context=512) as model:
        assert SENTENCE in repeated(model)
    steps = []
    wb.local_model(folder, context=512, progress=steps.append).close()
    assert [step.split()[0] for step in steps] == ["Loading"]


def test_a_granite_model_can_repeat_a_sentence_if_it_fits_in_memory(safetensors, empty_cache, tmp_path):
    folder = changed(safetensors, tmp_path / "granite", **AS_GRANITE, max_position_embeddings=10**9)
    with wb.local_model(folder, context=512) as model:
        assert SENTENCE in repeated(model)
    with pytest.raises(wb.Error, match=r"(?s)more system memory.*smaller context="):
        wb.local_model(folder, context=10**9)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (AS_GRANITE, "model.safetensors is not a whole safetensors file"),
        (AS_GRANITE | {"rope_scaling": {"type": "yarn"}}, "rope_scaling"),
        ({"quantization_config": {"bits": 4}}, "already quantized"),
        ({}, "could not be converted"),
    ],
)
def test_a_failed_conversion_is_explained_and_leaves_nothing(
    safetensors, empty_cache, tmp_path, config, message
):
    folder = changed(safetensors, tmp_path / "model", **config)
    (folder / "model.safetensors").unlink()
    with (safetensors / "model.safetensors").open("rb") as whole:
        (folder / "model.safetensors").write_bytes(whole.read(100_000))
    with pytest.raises(wb.Error, match=message):
        wb.local_model(folder)
    assert not [path for path in empty_cache.iterdir() if path.is_dir()]
