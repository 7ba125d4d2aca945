"""`workbench export`."""

from pathlib import Path
from typing import get_args

import click

from gateway.config.settings import Target
from workbench.api import Project
from workbench.export import export_bundle


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default=".")
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="export", show_default=True
)
@click.option(
    "--target",
    type=click.Choice(get_args(Target)),
    default="workbench",
    show_default=True,
    help="The gateway that will run it.",
)
@click.option("--bundle", is_flag=True, help="Write the bundled actions, WIT, typings and examples instead.")
def export(folder: Path, output: Path, target: Target, bundle: bool) -> None:
    """Write a folder that is ready to deploy, with pinned requirements, a systemd unit and a Containerfile.

    The exit status is 1 if `workbench check` finds an error in the project.
    """
    written = export_bundle(output) if bundle else Project(folder).export(output, target=target)
    click.echo(written)
    if not written.ok:
        raise SystemExit(1)
