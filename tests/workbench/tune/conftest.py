import pytest

from tests.support.suites import model  # noqa: F401 - a fixture
from tests.support.tuning import tunable_project


@pytest.fixture
def project(tmp_path, model):  # noqa: F811
    return tunable_project(tmp_path / "gate", model)
