import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb
from workbench.build import BuildError

SOURCE = 'import { block } from "wanaku:evaluator/response";\nexport const evaluate = (ctx: any) => block(`${ctx.toolName}!`);\n'  # noqa: E501


@pytest.fixture
def project(tmp_path):
    return wb.Project.create(tmp_path / "gate")


@pytest.fixture
def cell(project, tmp_path):
    settings = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=settings, ipython_dir=str(tmp_path))
    shell.user_ns.update(mine=project, wb=wb)
    shell.run_cell("%load_ext workbench").raise_error()
    yield lambda text: shell.run_cell(text).raise_error()
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_an_action_cell_is_saved_built_and_used(project, cell, capsys):
    cell(f"%%action strict --lang TypeScript --for safety-gate\n{SOURCE}")
    assert "strict_action.wasm" in capsys.readouterr().out
    assert (project.actions["strict"].text, project.actions["strict"].stale) == (SOURCE, False)
    result = project.run(wb.call("restart-database"), reply={"level": "green", "reason": ""})
    assert result.message.endswith("restart-database!")

    cell(f"%%action strict\n{SOURCE}")
    assert "is current" in capsys.readouterr().out
    assert project.actions["strict"].source.language == "ts"


def test_a_cell_that_does_not_build_is_kept_but_not_put_to_use(project, cell, capsys):
    before = project.evaluators["safety-gate"].action
    with pytest.raises(BuildError):
        cell("%%action broken --for safety-gate\nlet x = ;\n")
    shown = capsys.readouterr().out
    assert "action.js:1:9: Unexpected token" in shown and "Traceback" not in shown
    assert project.actions["broken"].text == "let x = ;\n"
    assert project.evaluators["safety-gate"].action == before


def test_a_prompt_is_saved_as_typed(project, cell):
    text = 'Reply as {"level": "$mine"} or {mine}.\n  # Not a comment: 100%\n'
    cell(f"%%prompt safety-gate\n{text}")
    assert project.evaluators["safety-gate"].prompt == text


def test_with_two_projects_the_cell_must_choose(project, cell, tmp_path):
    cell(f"other = wb.Project.create({str(tmp_path / 'other')!r})")
    with pytest.raises(wb.Error, match="mine, other"):
        cell("%%action a --no-build\n// Text.\n")
    cell("%%action a --no-build --project other\n// Text.\n")
    assert "a" not in project.actions and "a" in wb.Project(tmp_path / "other").actions


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%%action", "Missing argument 'NAME'"),
        ("%%action a --lang pyhton", "Did you mean 'python'"),
        ("%%action a --project wb", "does not hold a project"),
        ("%%prompt safty-gate", "Did you mean 'safety-gate'"),
    ],
)
def test_a_wrong_first_line_is_explained(cell, line, message):
    with pytest.raises(wb.Error, match=message):
        cell(f"{line}\ntext\n")
