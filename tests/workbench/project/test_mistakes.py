"""Slips that must end in a message, and not in a pass, a lost edit or a request to a stranger."""

import pytest
from click.testing import CliRunner

import workbench as wb
from workbench.cli import main
from workbench.client import Client


def test_a_misspelt_method_or_namespace_is_not_judged():
    with pytest.raises(wb.Error, match="Did you mean 'tools/call'"):
        wb.call("restart-database", method="tool/call")
    with pytest.raises(wb.Error, match="namespace 'Finance'"):
        wb.list_tools("Finance")


def test_a_misspelt_attribute_is_not_a_lost_edit(project):
    with pytest.raises(AttributeError):
        project.rule = []


def test_the_wrong_folder_points_to_the_right_one(project):
    for folder in (project.root / "cases", project.root.parent):
        with pytest.raises(wb.Error) as caught:
            wb.Project(folder)
        assert f"Did you mean the project in {project.root}?" in str(caught.value)


def test_a_file_for_a_folder_and_a_url_for_a_file(project):
    with pytest.raises(wb.Error, match="is a file"):
        wb.Project.create(project.root / "tools.json")
    with pytest.raises(wb.Error, match="discover"):
        project.catalog = "http://127.0.0.1:8090/mcp"


def test_a_misspelt_command():
    result = CliRunner().invoke(main, ["tset"])
    assert result.exit_code == 2 and "Did you mean 'test'?" in result.output


@pytest.mark.parametrize("address", ["8080", ":8080"])
def test_a_port_alone_is_on_loopback(address):
    with Client(address) as client:
        assert client.url == "http://127.0.0.1:8080"
