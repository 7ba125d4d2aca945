import pytest

from tests.support.suites import Model, gated_project


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def project(tmp_path, model):
    return gated_project(tmp_path / "gate", model)
