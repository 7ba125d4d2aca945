"""`workbench doctor`."""

import platform
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway import environment
from gateway.config.file import CONFIG_NAME
from gateway.files import cache_dir
from workbench import bridge
from workbench.build import service, toolchains
from workbench.build.javascript import bundler
from workbench.build.progress import to_stderr
from workbench.build.source import LANGUAGES, ActionSource, entry_name
from workbench.build.toolchains import TOOLS, npm, programs
from workbench.resources import ACTIONS

if TYPE_CHECKING:
    from workbench.project.files import ProjectFiles


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--install",
    multiple=True,
    type=click.Choice([*LANGUAGES, *TOOLS]),
    help="First get a program, or all that a language needs, so that it later works offline. Repeatable.",
)
def doctor(folder: Path | None, install: tuple[str, ...]) -> None:
    """Say which toolchains were found, try each connection and server of the project, and say what to do."""
    for name in install:
        bridge.wait(toolchains.provide(name) if name in TOOLS else _warm_up(name))

    system = f"{platform.system()} {platform.machine()}"
    click.echo(
        f"Evaluator Workbench {version('evaluator-workbench')}, Python {platform.python_version()}, {system}"
    )
    click.echo(f"Cache: {cache_dir('')} (WORKBENCH_CACHE moves it; it is safe to delete)")
    if not environment.downloads_allowed():
        click.echo(f"Downloads are forbidden by {environment.NO_DOWNLOADS}.")
    click.echo()
    _row("wasmtime", "running actions", version("wasmtime"))
    _row("componentize-py", "Python actions", version("componentize-py"))
    for name in TOOLS:
        _program(name)
        if name == "node":
            packages = npm.packages_home(bundler.HOME)
            found = f"pinned, in {packages}" if packages.is_dir() else None
            _row("jco", TOOLS[name].purpose, found, if_absent=_next_step("js", "Allow downloads once"))
    # An image that is being built installs toolchains, and has no keys.
    if folder or (not install and Path(CONFIG_NAME).is_file()):
        from workbench.project.files import ProjectFiles

        project = ProjectFiles(folder or Path())
        if not all([_connections_work(project), _servers_work(project)]):
            raise click.exceptions.Exit(1)


def _connections_work(project: "ProjectFiles") -> bool:
    from gateway.redaction import Redactor
    from gateway.rego import read_rego
    from workbench.check.connection_trials import try_connections

    config, redactor = project.config, Redactor.for_config(project.config)
    trials = bridge.wait(try_connections(config, project.settings, read_rego(project.root, config)))
    click.echo()
    if not trials:
        click.echo("The project has no connections.")
    for connection, status, notes in trials:
        model = getattr(connection, "model", "OPA")
        _trial(status, f"connection {connection.label}: {model}", *map(redactor.text, notes))
    return all(trial.status != "fails" for trial in trials)


def _servers_work(project: "ProjectFiles") -> bool:
    from gateway.model.errors import Error
    from gateway.service.declared import declared_forwards
    from workbench.display import counted
    from workbench.project.discovery import entries_of

    all_work = True
    for name, forward in declared_forwards(project.config, project.settings, project.root).items():
        try:
            entries = bridge.wait(entries_of(forward, project.settings))
        except Error as error:
            all_work = False
            _trial("fails", f"server {name}", *str(error).splitlines())
        else:
            _trial("works", f"server {name}: {counted(sum(each.kind == 'tool' for each in entries), 'tool')}")
    return all_work


def _trial(status: str, title: str, *notes: str) -> None:
    from workbench.display import printable

    mark = click.style(status.ljust(7), fg={"works": "green", "fails": "red", "skipped": "yellow"}[status])
    click.echo(f"{mark} {printable(title)}")
    for note in notes:
        click.echo(f"        {printable(note)}")


def _program(name: str) -> None:
    tool, found = TOOLS[name], toolchains.find(name)
    notes = [f"Not used: {found.passed_over}."] if found.passed_over else []
    place = f"{programs.version(name, found.path)} at {found.path}".strip() if found.path else None
    _row(
        tool.title, tool.purpose, place, *notes, if_absent=_next_step(name, f"Put {tool.requirement} on PATH")
    )


def _next_step(name: str, by_hand: str) -> str:
    if environment.downloads_allowed():
        return f"It is installed on first need, or now with: workbench doctor --install {name}"
    return f"{by_hand} if you need it."


def _row(title: str, purpose: str, found: str | None, *notes: str, if_absent: str = "") -> None:
    mark = click.style("found  ", fg="green") if found else click.style("absent ", fg="yellow")
    click.echo(f"{mark} {title}, for {purpose}" + (f": {found}" if found else ""))
    for note in notes if found else (*notes, if_absent):
        click.echo(f"        {note}")


async def _warm_up(language: str) -> None:
    """Build and preview the language's template, which fetches and compiles all that any action shares."""
    from workbench.build import preview

    source = ActionSource.find(ACTIONS / "templates" / entry_name(language))
    with tempfile.TemporaryDirectory() as folder:
        await service.build(source, Path(folder, "template.wasm"), to_stderr)
    if language in preview.PREVIEWED:
        await preview.preview_component(source, progress=to_stderr)
