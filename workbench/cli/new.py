"""`workbench new`."""

import shlex
from pathlib import Path

import click

from workbench.api import Project
from workbench.project.scaffold import starters


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--starter", type=click.Choice(starters()), default="safety-gate", show_default=True)
def new(folder: Path, starter: str) -> None:
    """Create a project from a starter."""
    click.echo(Project.create(folder, starter))
    place = shlex.quote(str(folder))
    click.echo(f"\nNext: `workbench test {place}` runs its cases, and `workbench lab {place}` opens it.")
