"""`workbench serve`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from gateway import environment
from gateway.model.errors import Error
from gateway.server import logs
from workbench import garbage
from workbench.launch.options import Options

F = TypeVar("F", bound=Callable[..., Any])

_SHARED_STATE = ("redis://", "rediss://", "unix://")


def _listener(name: str, port: int, about: str, **more: Any) -> Callable[[F], F]:
    default = f"127.0.0.1:{port}"
    return click.option(
        f"--{name}", metavar="HOST:PORT", default=default, show_default=True, help=about, **more
    )


@click.command()
@click.option(
    "--config",
    "--wanaku-config",
    type=click.Path(exists=True, path_type=Path),
    help="The configuration, with workbench.toml beside it.  [default: wanaku.yaml]",
)
@_listener("management", 8080, "The management API.", envvar=environment.MANAGEMENT_ADDRESS, show_envvar=True)
@_listener("mcp", 8081, "MCP, at /NAMESPACE/mcp.")
@_listener("inference", 8083, "The inference proxy.")
@click.option(
    "--inference-upstream",
    metavar="URL",
    help="The model server behind the proxy.  [env var: WANAKU_INFERENCE_UPSTREAM; default: 127.0.0.1:11434]",
)
@click.option(
    "--forward", "forwards", multiple=True, metavar="[NAME=]URL", help="Attach a server by its URL."
)
@click.option(
    "--stdio", "commands", multiple=True, metavar="[NAME=]COMMAND", help="Start and attach a server."
)
@click.option(
    "--mcp-servers",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Attach the servers of an mcpServers JSON file.",
)
@click.option(
    "--state",
    metavar="URL",
    envvar=environment.STATE,
    show_envvar=True,
    help="A folder, redis://HOST for replicas, or 'none'.  [default: .workbench/server]",
)
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, help="Processes. Needs --state redis://..."
)
@click.option(
    "--token",
    envvar=environment.TOKEN,
    show_envvar=True,
    help="The management API's bearer token. Prefer the variable: other users can see a flag.",
)
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="A name that clients reach it by.")
@click.option("--reload", is_flag=True, help="Rebuild and reload when the files change.")
@click.option(
    "--log-level",
    type=click.Choice(environment.LOG_LEVELS, case_sensitive=False),
    default=environment.log_level,
    envvar=environment.LOG_LEVEL,
    show_envvar=True,
    help="With debug, each call and each engine query is logged.  [default: info]",
)
@click.option(
    "--grace-seconds",
    type=click.IntRange(0),
    default=Options.grace_seconds,
    show_default=True,
    help="How long calls under way may take after a stop.",
)
def serve(
    config: Path | None,
    management: str,
    mcp: str,
    inference: str,
    workers: int,
    hosts: tuple[str, ...],
    **rest: Any,
) -> None:
    """Run the gateway until Ctrl-C or SIGTERM.

    Stale actions are rebuilt first. Port 0 takes a free port. A server's NAME may be NAMESPACE/NAME.
    """
    garbage.pause()
    from gateway.config.file import CONFIG_NAME
    from gateway.server.apps import bind
    from gateway.server.listeners import Address
    from workbench.launch import runtime

    if workers > 1 and not (rest["state"] or "").startswith(_SHARED_STATE):
        raise Error(
            "Workers must share revisions, history and curated lists. Add --state redis://HOST:PORT "
            "(Valkey or Redis), or run one worker."
        )
    config = config or Path()
    given = {"management": management, "mcp": mcp, "inference": inference}
    addresses = {name: Address.parse(text) for name, text in given.items()}
    names = [address.host for address in addresses.values() if address.is_named]
    options = Options(
        str(config / CONFIG_NAME if config.is_dir() else config), hosts=(*hosts, *names), **rest
    )
    logs.start(options.log_level)
    sockets = bind(addresses, options.token)
    urls = {name: Address.of(bound).url for name, bound in sockets.items()}

    def announce() -> None:
        click.echo(
            f"Management  {urls['management']}\n"
            f"MCP         {urls['mcp']}/default/mcp\n"
            f"Inference   {urls['inference']}\n"
            "Ready. Press Ctrl-C to stop."
        )

    if workers == 1:
        runtime.serve_alone(options, sockets, announce)
    else:
        from gateway.server.workers import supervise

        garbage.resume()
        supervise(workers, partial(runtime.serve_as_worker, options, sockets), announce)
