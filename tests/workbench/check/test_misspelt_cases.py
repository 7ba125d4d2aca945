"""A case whose tool does not exist is refused, and so passes."""

import pytest

import workbench as wb
from tests.support.suites import workbench


@pytest.fixture
def project(tmp_path):
    project = wb.Project.create(tmp_path / "p")
    project.catalog = project.discover()
    return project


def check_with(project, tool):
    project.cases.add({"name": "mine", "tool": tool, "expect": "stopped"})
    return workbench("check", project.root).stdout


def test_a_tool_that_is_nearly_a_listed_one_is_a_warning(project):
    said = check_with(project, "restart-databse")
    assert "warning [misspelt-case]" in said and "`mine`" in said
    assert "Did you mean `restart-database`?" in said


@pytest.mark.parametrize("tool", ["restart-database", "made-up-on-purpose"])
def test_another_name_is_none(project, tool):
    assert "misspelt-case" not in check_with(project, tool)


def test_it_may_be_the_tool_of_a_server_that_is_not_listed(project):
    with (project.root / "workbench.toml").open("a") as settings:
        settings.write('\n[servers.other]\ncommand = "other"\n')
    said = check_with(project, "restart-databse")
    assert "CHECK" in said and "misspelt-case" not in said
