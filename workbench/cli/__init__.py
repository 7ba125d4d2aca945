"""The `workbench` command: a thin caller of the Python API.

Exit status: 0 good, 1 a case or check failed or is undetermined, 2 could not run.
"""

from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from gateway.model.errors import Error, suggest

# Each command is the function of its name in a module that is imported only when needed.
_MODULES = {
    "lab": "lab",
    "new": "new",
    "export": "export",
    "build": "build",
    "inspect": "build",
    "doctor": "doctor",
    "check": "test",
    "test": "test",
    "drill": "test",
    "prompts": "prompts",
    "tune": "tune",
    "propose": "propose",
    "import": "importing",
    "serve": "serve",
    "connect": "connect",
    "stdio": "stdio",
    "explain": "explain",
    "evaluators": "remote",
    "forwards": "remote",
    "tools": "remote",
    "approvals": "approvals",
    "marks": "marks",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'.{suggest(args[0], _MODULES)}")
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
