"""The names that the manual, the tutorials and the starters of release 0.1.0 show are still there.

tests/test_docs.py runs that manual's examples.
"""

import importlib

import pytest

import workbench as wb
from tests.support.released import copy

SHOWN = {
    "gateway.model.action": "ActionInput ProcessorLimits",
    "gateway.model.world": "FixedWorld",
    "gateway.pipeline": "evaluate",
    "gateway.redaction": "Redactor",
    "gateway.wasm": "Runner load_component",
    "workbench": "Call Case Cases Error Gateway InvalidInput Project Result Studio "
    "call list_tools load_cases load_ipython_extension local_model",
    "workbench.bridge": "submit",
    "workbench.build": "ActionSource build is_current template",
    "workbench.build.toolchains": "program",
    "workbench.client": "ApiError Client",
    "workbench.resources": "ACTIONS",
}
PROJECT_MEMBERS = (
    "actions build cases catalog check compare config connect create diff discover drill evaluators export "
    "preview prune root rules run serve set_posture settings test"
)


@pytest.mark.parametrize("module", SHOWN)
def test_the_module_has_the_names(module):
    found = importlib.import_module(module)
    assert [name for name in SHOWN[module].split() if not hasattr(found, name)] == []


def test_a_project_has_its_members(tmp_path):
    project = wb.Project.create(tmp_path)
    assert [name for name in PROJECT_MEMBERS.split() if not hasattr(project, name)] == []


def test_the_server_that_every_starter_names_still_starts(tmp_path):
    """Its workbench.toml runs `python -m workbench.launch.demo`."""
    project = wb.Project(copy("projects/provenance-gate", tmp_path))
    assert "restart-database" in [tool["name"] for tool in project.discover()]
