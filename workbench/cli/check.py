"""`workbench check`."""

from pathlib import Path

import click

from gateway.model import jsontext
from workbench.api import Project


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--strict", is_flag=True, help="Also fail on a warning.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def check(folder: Path, strict: bool, as_json: bool) -> None:
    """Find what is wrong or risky in a project. It builds nothing and calls no model.

    Exit status: 0 if there are only warnings and notes, 1 on an error, 2 if there is no project to check.
    """
    result = Project(folder).check()
    click.echo(jsontext.encode(result.to_data()) if as_json else repr(result))
    if not result.ok or (strict and result.summary["warning"]):
        raise SystemExit(1)
