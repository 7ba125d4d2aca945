import pytest

import workbench as wb


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return wb.Project.create("guard")
