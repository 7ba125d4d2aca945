"""Cell magics that save into a project: `%load_ext workbench`, then `%%action NAME` and `%%prompt NAME`."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from gateway.model.errors import Error
from workbench.api import Project
from workbench.build import LANGUAGES, language_named

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_project_option = click.option(
    "--project", "variable", metavar="VARIABLE", help="Needed only if several variables hold projects."
)


@click.command()
@click.argument("name")
@click.option("--lang", help=f"{', '.join(LANGUAGES)}. By default the action's present language, or js.")
@click.option("--for", "evaluator", metavar="EVALUATOR", help="Also make it this evaluator's action.")
@click.option("--no-build", is_flag=True, help="Only save. `preview` needs no build, and `run` makes one.")
@_project_option
def action(
    project: Project, cell: str, name: str, lang: str | None, evaluator: str | None, no_build: bool
) -> None:
    """Save the cell as the source of the action NAME, and build it."""
    present = project.actions[name].source if not lang and name in project.actions else None
    language = present.language if present else language_named(lang or "js")
    with project.history.step(f"Save the action {name}") as step:
        saved = project.actions.put(name, **{language: cell})
    user = project.evaluators[evaluator] if evaluator else None
    if not no_build:
        print(saved.build())
    elif not step.kept:
        print(f"Saved {name}, not built.")
    if user:
        user.action = saved
        if user.action.name == name:
            print(f"It is the action of {evaluator}.")


@click.command()
@click.argument("name")
@_project_option
def prompt(project: Project, cell: str, name: str) -> None:
    """Save the cell as the prompt of the evaluator NAME."""
    with project.history.step(f"Change the prompt of {name}") as step:
        project.evaluators[name].prompt = cell
    if not step.kept:
        print(f"Saved the prompt of {name}.")


def load_ipython_extension(shell: "InteractiveShell") -> None:
    for command in (action, prompt):
        shell.register_magic_function(_as_magic(command, shell.user_ns), "cell", command.name)


def _as_magic(command: click.Command, variables: dict[str, Any]) -> Callable[[str, str], None]:
    name = f"%%{command.name}"

    def magic(line: str, cell: str) -> None:
        assert command.callback
        try:
            options = command.make_context(name, shlex.split(line, comments=True)).params
        except click.exceptions.Exit:
            return  # It showed its help.
        except (click.UsageError, ValueError) as error:
            cause = error.format_message() if isinstance(error, click.UsageError) else f"{error}."
            raise Error(f"{cause} Run `{name}?` for its options.") from None
        command.callback(_project(variables, options.pop("variable")), cell, **options)

    magic.__doc__ = command.get_help(click.Context(command, info_name=name))
    return magic


def _project(variables: dict[str, Any], chosen: str | None) -> Project:
    # Names such as `_` and `_3` are IPython's memory of earlier outputs.
    projects = {
        name: each for name, each in variables.items() if isinstance(each, Project) and name[0] != "_"
    }
    if chosen:
        if chosen not in projects:
            raise Error(f"The variable '{chosen}' does not hold a project.")
        return projects[chosen]
    if not projects:
        raise Error("No variable holds a project. First run: project = wb.Project('FOLDER')")
    if len({project.root for project in projects.values()}) > 1:
        raise Error(
            f"Several variables hold projects ({', '.join(projects)}). Choose with --project VARIABLE."
        )
    return next(iter(projects.values()))
