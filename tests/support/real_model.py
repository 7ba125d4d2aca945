"""A small real model, which is too large for the repository. Import the fixture where it is needed."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_model():
    """The path of a GGUF file."""
    if not (path := os.environ.get("WORKBENCH_TEST_MODEL")):
        pytest.skip("Set WORKBENCH_TEST_MODEL to a small GGUF file, such as SmolLM2-135M-Instruct.")
    return Path(path).expanduser().resolve(strict=True)
