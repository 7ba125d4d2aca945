"""`workbench serve`."""

import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from gateway import environment
from gateway.approver_keys import Approvers
from gateway.management_token import FILE_NAME, own_token
from gateway.model.errors import Error
from gateway.own_secrets import secret_path
from gateway.server import logs
from workbench import garbage
from workbench.launch.options import Options

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

_PEM = click.Path(exists=True, dir_okay=False, resolve_path=True)


def _listener(name: str, port: int, about: str, **more: Any) -> Callable[[F], F]:
    default = f"127.0.0.1:{port}"
    return click.option(
        f"--{name}", metavar="HOST:PORT", default=default, show_default=True, help=about, **more
    )


def _own_token() -> str:
    token = own_token()
    log.info("The management API's token is in %s.", secret_path(FILE_NAME))
    return token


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
@click.option("--workers", type=click.IntRange(1, 256), default=1, help="Processes, which share the state.")
@click.option(
    "--token",
    envvar=environment.TOKEN,
    show_envvar=True,
    help="The management API's bearer token, in place of the one that is made at first start. "
    "Prefer the variable: other users can see a flag.",
)
@click.option("--no-token", is_flag=True, help="Let any local program use the management API.")
@click.option(
    "--approver",
    "approvers",
    multiple=True,
    metavar="NAME=HASH",
    envvar=environment.APPROVERS,
    show_envvar=True,
    help="A person who may approve calls, as `workbench approvals new-key` prints it.",
)
@click.option(
    "--proxy-authenticates",
    is_flag=True,
    help="A proxy in front checks clients, so MCP and inference may leave loopback without callers.",
)
@click.option("--tls-cert", type=_PEM, help="Serve HTTPS on every listener, with this PEM certificate chain.")
@click.option("--tls-key", type=_PEM, help="Its private key, if that is in another file.")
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
    token: str | None,
    no_token: bool,
    **rest: Any,
) -> None:
    """Run the gateway until Ctrl-C or SIGTERM.

    Stale actions are rebuilt first. Port 0 takes a free port. A server's NAME may be NAMESPACE/NAME.
    """
    garbage.pause()
    from gateway.config.file import CONFIG_NAME
    from gateway.config.settings import load_settings
    from gateway.config.telemetry import STANDARD_OUTPUT
    from gateway.server.apps import bind
    from gateway.server.listeners import Address, Tls
    from workbench.launch import runtime

    if rest["tls_cert"]:
        Tls(rest["tls_cert"], rest["tls_key"]).check()
    elif rest["tls_key"]:
        raise Error("--tls-key needs --tls-cert.")
    Approvers(rest["approvers"])  # A slip is reported before anything starts.
    logs.start(rest["log_level"])
    config = config or Path()
    config = config / CONFIG_NAME if config.is_dir() else config
    if workers > 1 and sys.platform == "win32":
        # The only event loop there that can start a server's process cannot share a listening socket.
        raise Error("--workers needs Linux or macOS. On Windows, run replicas on ports of their own.")
    if workers > 1 and (rest["state"] or environment.default_state(config)) == "none":
        raise Error("Workers cannot share a state that is kept in memory. Give --state a folder, or run one.")
    given = {"management": management, "mcp": mcp, "inference": inference}
    addresses = {name: Address.parse(text) for name, text in given.items()}
    names = [address.host for address in addresses.values() if address.is_named]
    options = Options(
        str(config),
        hosts=(*hosts, *names),
        token=None if no_token else token or _own_token(),
        **rest,
    )
    sockets = bind(addresses, options.token)
    scheme = "https" if options.tls_cert else "http"
    urls = {name: f"{scheme}://{Address.of(bound)}" for name, bound in sockets.items()}
    events_take_output = load_settings(config.parent).telemetry.events == STANDARD_OUTPUT

    def announce() -> None:
        click.echo(
            f"Management  {urls['management']}\n"
            f"MCP         {urls['mcp']}/default/mcp\n"
            f"Inference   {urls['inference']}\n"
            "Ready. Press Ctrl-C to stop.",
            err=events_take_output,
        )

    if workers == 1:
        runtime.serve_alone(options, sockets, announce)
    else:
        from gateway.server.workers import supervise

        garbage.resume()
        supervise(workers, sockets.values(), partial(runtime.serve_as_worker, options, sockets), announce)
