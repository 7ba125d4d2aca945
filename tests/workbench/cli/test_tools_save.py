from click.testing import CliRunner

import workbench as wb
from workbench.cli import main


def save(project):
    return CliRunner().invoke(main, ["tools", "save", str(project.root)])


def test_it_saves_the_tools_of_the_projects_servers_and_shows_what_changed(tmp_path):
    project = wb.Project.create(tmp_path / "project")
    project.catalog = [{"name": "read-logs", "description": "Old words.", "inputSchema": {"type": "object"}}]
    ran = save(project)
    assert ran.exit_code == 0, ran.output
    assert "Old words." in ran.output
    assert "Saved the tools in tools.json: read-logs, get-status," in ran.output
    assert "restart-database" in (project.root / "tools.json").read_text()


def test_a_server_that_does_not_start_leaves_the_file_as_it_was(tmp_path):
    project = wb.Project.create(tmp_path / "project")
    before = (project.root / "tools.json").read_text()
    (project.root / "workbench.toml").write_text('[servers.gone]\ncommand = "no-such-program"\n')
    ran = save(project)
    assert ran.exit_code == 2
    assert "The server 'gone'" in ran.output and "the program was not found" in ran.output
    assert (project.root / "tools.json").read_text() == before
