"""The `workbench` command of an exported gateway, which has no libraries for authoring."""

import sys

import click

from workbench import cli

COMMANDS = ("serve", "explain", "evaluators", "forwards", "tools", "approvals", "marks")
_ADVICE = "This installation holds only a gateway. Run that where the whole workbench is installed."


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return cli.main.get_command(ctx, cmd_name)


def main() -> None:
    asked = sys.argv[1] if sys.argv[1:] else "--help"
    if asked in ("-h", "--help"):
        _Commands(help="Run and manage an exported gateway.")(["--help"])
    try:
        if asked in (*COMMANDS, "--version"):
            cli.main()
        problem = f"There is no command '{asked}' here."
    except ModuleNotFoundError as error:
        problem = f"That needs the library {error.name}."
    click.echo(f"error: {problem} {_ADVICE}", err=True)
    sys.exit(2)
