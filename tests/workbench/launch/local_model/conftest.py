import pytest

from gateway.files import cache_dir
from workbench.launch.local_model.conversion import SETTINGS


@pytest.fixture(scope="session")
def safetensors(real_model):
    """The folder of SmolLM2, as its makers publish it."""
    from huggingface_hub import snapshot_download

    folder = cache_dir("smollm2")
    if not all((folder / name).exists() for name in ("model.safetensors", "tokenizer.json", "config.json")):
        wanted = [*SETTINGS, "model.safetensors"]
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder, allow_patterns=wanted)
    return folder


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """A cache with no model, and with Ollama on PATH."""
    from workbench.build import toolchains

    monkeypatch.setenv("PATH", toolchains.environment(toolchains.program("ollama"))["PATH"])
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/models"
