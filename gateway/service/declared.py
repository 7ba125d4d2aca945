"""The forwards that a gateway's own files and flags declare. Only these can start a command."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from gateway import environment
from gateway.config import Config, Settings
from gateway.config.servers import ForwardDefinition, StdioServer
from gateway.config.settings import read_mcp_servers
from gateway.mcp import Forward
from gateway.model.errors import Error
from gateway.redaction.patterns import is_secret_name


def declared_forwards(
    config: Config, settings: Settings, from_flags: Iterable[Forward] = ()
) -> dict[str, Forward]:
    forwards = [http_forward(definition) for definition in config.forwards]
    forwards += (_stdio(name, server) for name, server in settings.servers.items())
    if settings.mcp_servers:
        commands, addresses = read_mcp_servers(Path(settings.mcp_servers))
        forwards += (_stdio(name, server) for name, server in commands.items())
        forwards += (replace(http_forward(server), headers=server.headers) for server in addresses)
    declared: dict[str, Forward] = {}
    for forward in (*forwards, *from_flags):
        if declared.setdefault(forward.name, forward) is not forward:
            raise Error(f"Two servers are named '{forward.name}'. Rename one of them.")
    return declared


def http_forward(definition: ForwardDefinition) -> Forward:
    return Forward(definition.name, definition.namespace, definition.address, labels=definition.labels)


def _stdio(name: str, server: StdioServer) -> Forward:
    env = dict(server.env)
    for key, value in env.items():
        if (variable := environment.referenced_name(value)) is not None:
            if (found := environment.referenced_value(variable)) is None:
                raise Error(f"The server '{name}' takes {key} from {variable}, which is not set. Export it.")
            env[key] = found
    return Forward(
        name,
        server.namespace,
        command=server.command,
        args=tuple(server.args),
        env=env,
        cwd=server.cwd,
        labels=server.labels,
    )


def credentials(forward: Forward) -> Iterator[str]:
    """To take out of any text that repeats them. Not every value: one may be a word such as `production`."""
    address = urlsplit(forward.address)
    yield unquote(address.password or address.username or "")
    for name, value in (*forward.env.items(), *forward.headers.items(), *parse_qsl(address.query)):
        if is_secret_name(name) or (len(value) >= 16 and not value.startswith(("/", "."))):
            yield value
