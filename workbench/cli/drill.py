"""`workbench drill`."""

from pathlib import Path

import click

from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.api import Project


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--cases", "files", multiple=True, metavar="FILE", help="Start from these, not the project's.")
@click.option("--record", is_flag=True, help="Ask the engines about new disguises, and keep the replies.")
@click.option("--live", is_flag=True, help="Ask the engines about every disguise, and keep nothing.")
@click.option("--save", is_flag=True, help="Add what gets through to cases/drill.yaml.")
@click.option("--strict", is_flag=True, help="Also fail if anything could not be tested.")
@click.option("--json", "as_json", is_flag=True, help="Print every attempt as JSON.")
def drill(
    folder: Path, files: tuple[str, ...], record: bool, live: bool, save: bool, strict: bool, as_json: bool
) -> None:
    """Try faults and disguises on the built gate, and say which get through.

    Exit status: 0 if none did, 1 if any did, 2 if the drill could not run.
    """
    if record and live:
        raise Error("Choose --record or --live, not both.")
    project = Project(folder)
    result = project.drill(files or None, engines="record" if record else "live" if live else "replay")
    click.echo(jsontext.encode(result.to_data()) if as_json else repr(result))
    if save and not result.ok:
        project.cases.add(result.cases(), file="drill.yaml")
        click.echo(f"Saved as cases in {project.cases.folder / 'drill.yaml'}.", err=True)
    if not result.ok or (strict and not result.complete):
        raise SystemExit(1)
