"""The `workbench` command: a thin caller of the Python API.

Exit status: 0 good, 1 a case or check failed or is undetermined, 2 could not run.
"""

import io
import sys
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from gateway.model.errors import Error, suggest

# Each command is the function of its name in a module that is imported only when the command is used.
# Its summary is here, so that the list of commands needs none of them.
_COMMANDS = {
    "lab": ("lab", "Open JupyterLab on the quick start, or on a project's notebook."),
    "new": ("new", "Create a project from a starter."),
    "export": ("export", "Write a folder that is ready to deploy."),
    "build": ("build", "Build a project's stale actions, or one action."),
    "inspect": ("build", "Show what a .wasm file imports and exports."),
    "doctor": ("doctor", "Look for the toolchains, and try each connection and server."),
    "check": ("test", "Find what is wrong or risky in a project."),
    "test": ("test", "Run a project's cases on its built actions."),
    "drill": ("test", "Try faults, disguises and injections on the built gate."),
    "prompts": ("prompts", "List the versions of a prompt that were scored here."),
    "tune": ("tune", "Improve a prompt from the labelled cases."),
    "propose": ("propose", "Draft least-privilege rules from calls that were seen."),
    "import": ("importing", "Save the conversations in chat logs as scenarios."),
    "serve": ("serve", "Run the gateway until Ctrl-C or SIGTERM."),
    "connect": ("connect", "Print or install an agent's set-up for a gateway."),
    "stdio": ("stdio", "Bridge a client that only starts commands to a gateway."),
    "explain": ("explain", "Show why a running gateway decided a call as it did."),
    "evaluators": ("remote", "List, update and roll back a running gateway's evaluators."),
    "forwards": ("remote", "Attach MCP servers to a running gateway."),
    "tools": ("remote", "See and switch a gateway's tools, or save a project's."),
    "approvals": ("approvals", "See and answer the calls that wait for a person."),
    "marks": ("marks", "See and clear the marks of a running gateway."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'.{suggest(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader, such as `head`, has gone.
        except (Error, OSError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evaluator-workbench")
def main() -> None:
    """Write, prove and run guardrails for MCP tool calls."""
    for stream in (sys.stdout, sys.stderr):
        # On Windows a pipe or a file gets a code page, which lacks most characters.
        if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8":
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
