import pytest

import workbench as wb
from tests.support.jupyterlab import jupyterlab
from tests.support.studio import Browser


@pytest.fixture
def project(tmp_path):
    return wb.Project.create(tmp_path / "gate")


@pytest.fixture
def browse():
    """Opens a project without a browser. Opening it again is what a new kernel does."""
    opened = []
    yield lambda project: opened.append(Browser(project)) or opened[-1]
    try:
        assert [name for browser in opened for name in browser.outdated_views()] == []
    finally:
        for browser in opened:
            browser.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab_project(lab, request):
    """A project in the lab's folder, for a test that shows it as `studio`."""
    yield wb.Project.create(lab.folder / request.node.name[5:40])
    lab.run("studio.close()")
    assert lab.outside == []
    assert [error for error in lab.errors if "blob:" in error] == []
