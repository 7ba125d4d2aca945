"""`workbench tune`."""

import signal
from pathlib import Path
from typing import Any

import click

from gateway.model import jsontext
from workbench.suite.defaults import DEFAULT_GOAL


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
@click.option("--evaluator", metavar="NAME", help="Needed if several have a prompt.")
@click.option("--cases", "files", multiple=True, metavar="FILE", help="Use these, not the project's.")
@click.option(
    "--goal", default=DEFAULT_GOAL, show_default=True, help='Such as "miss nothing, then block least".'
)
@click.option(
    "--reflector",
    metavar="CONNECTION",
    help="A model that rewrites the prompt. Without one, only examples are added.",
)
@click.option("--calls", type=int, help="The most requests to models. It is 400 if no budget is given.")
@click.option("--tokens", type=int, help="The most tokens.")
@click.option("--money", type=float, help="The most dollars, by the connections' prices.")
@click.option("--seed", type=int, default=0, help="Another seed tries other prompts.")
@click.option("--test/--no-test", default=True, help="Whether to open the test split at the end.")
@click.option("--adopt", is_flag=True, help="Write the new prompt, if its gain is reliable.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def tune(folder: Path, files: tuple[str, ...], adopt: bool, as_json: bool, **options: Any) -> None:
    """Improve a prompt from the labelled cases, and measure the gain on cases that it never saw.

    It exits with 0 only for a reliable gain. After an interrupt, the same command resumes.
    """
    from workbench.api import Project

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The requests in flight are then recorded.
    tuning = Project(folder).tune(cases=files or None, **options)
    click.echo(jsontext.encode(tuning.to_data()) if as_json else repr(tuning))
    if tuning.reliable and adopt:
        tuning.adopt()
        click.echo("Adopted the new prompt.", err=True)
    elif tuning.reliable and tuning.unanswered:
        click.echo("Run the same command again, and read its diff before you add --adopt.", err=True)
    elif tuning.reliable:
        click.echo("To adopt it, run the same command with --adopt. That asks no model again.", err=True)
    elif adopt:
        click.echo("Nothing was adopted.", err=True)
    click.get_current_context().exit(0 if tuning.reliable else 1)
