"""A small real model, which is too large for the repository. Import the fixture where it is needed."""

import os

import pytest


@pytest.fixture(scope="session")
def real_model():
    """The path of a GGUF file."""
    from workbench.launch.local_model import weights
    from workbench.launch.local_model.steps import Steps

    if not (model := os.environ.get("WORKBENCH_TEST_MODEL")):
        pytest.skip("Set WORKBENCH_TEST_MODEL to a small model, such as HuggingFaceTB/SmolLM2-135M-Instruct.")
    return weights.provide(weights.locate(model), Steps(print, None), allow_parts=False)
