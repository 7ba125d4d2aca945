"""`workbench prompts`."""

from pathlib import Path

import click

from gateway.model.errors import Error
from workbench.display import printable


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--evaluator", metavar="NAME", help="Needed if several have a prompt.")
@click.option("--show", type=int, metavar="N", help="Print that version.")
@click.option(
    "--compare", type=(int, int), metavar="N M", help="Show how two versions and their scores differ."
)
@click.option("--restore", type=int, metavar="N", help="Make that version the evaluator's prompt.")
def prompts(
    folder: Path,
    evaluator: str | None,
    show: int | None,
    compare: tuple[int, int] | None,
    restore: int | None,
) -> None:
    """List the versions of a prompt that were scored here, with their scores."""
    from workbench.api import Project

    if sum(each is not None for each in (show, compare, restore)) > 1:
        raise Error("Choose one of --show, --compare and --restore.")
    history = Project(folder).prompt_history(evaluator)
    if show is not None:
        click.echo(printable(history[show].prompt.removesuffix("\n")))
    elif restore is not None:
        history.restore(restore)
        click.echo(printable(f"The prompt of '{history.evaluator}' is now version {restore}."))
    else:
        click.echo(repr(history.compare(*compare) if compare else history))
