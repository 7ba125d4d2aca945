"""`workbench build` and `workbench inspect`."""

from pathlib import Path

import click

from workbench import bridge
from workbench.build.progress import to_stderr
from workbench.build.source import ENGINES, ActionSource


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path), default=".")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Build SOURCE alone, into this .wasm file."
)
@click.option(
    "--engine", type=click.Choice(ENGINES), help="With -o: the JavaScript engine. [default: quickjs]"
)
def build(source: Path, output: Path | None, engine: str | None) -> None:
    """Build a project's stale actions, or one action with -o.

    SOURCE is a project's folder; with -o, it is a .js, .ts, .py or .rs file, or an action's or crate's folder.
    """
    if output:
        from workbench.build import service

        click.echo(bridge.wait(service.build(ActionSource.find(source, engine), output, to_stderr)))
        return
