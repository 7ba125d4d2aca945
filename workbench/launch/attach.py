"""Servers that are named by a flag or an argument, and not in the project's files."""

import os
import re
import sys
from collections.abc import Iterable
from itertools import count, takewhile
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from gateway import programs
from gateway.config import Settings, read_config
from gateway.config.section import parse
from gateway.config.servers import ForwardDefinition, ServerDefinition
from gateway.config.yamltext import Document
from gateway.mcp import Forward
from gateway.model.errors import Error
from gateway.service.declared import declared_forwards, http_forward
from workbench.launch.options import SERVER_NAME, Options

_NAMED = re.compile(rf"(?:{SERVER_NAME}=)?(.*)", re.DOTALL)
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*=")


def attached(options: Options) -> list[Forward]:
    forwards: list[Forward] = []

    def unused(name: str) -> str:
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        return next(each for each in names if all(each != forward.name for forward in forwards))

    for path in options.mcp_servers:
        forwards += _declared(Settings(mcp_servers=path), options)
    for text in options.forwards:
        namespace, name, address = _split(text)
        given = {"name": "unnamed", "namespace": namespace, "address": address}
        definition = parse(ForwardDefinition, given, Document(None, "forward"))
        name = name or unused(str(urlsplit(address).hostname))
        forwards.append(http_forward(definition.model_copy(update={"name": name})))
    for text in options.commands:
        namespace, name, line = _split(text)
        server = _server(line, namespace, options.directory)
        name = name or unused(PurePath(server.command or "").stem)
        forwards += _declared(Settings(servers={name: server}), options)
    return forwards


def _split(text: str) -> tuple[str | None, str | None, str]:
    namespace, name, rest = _NAMED.findall(text.strip())[0]
    return namespace or None, name or None, rest


def command_parts(line: str) -> tuple[dict[str, str], list[str]]:
    """The variables that a command line begins with, and its words."""
    try:
        words = programs.words(line)
    except ValueError as error:
        raise Error(f"A server's command cannot be read: {str(error).lower()}. Check its quotes.") from None
    variables = list(takewhile(_VARIABLE.match, words))
    if len(variables) == len(words):
        raise Error("A server's command is empty. Write it like 'npx -y some-server ./data'.")
    env = dict(variable.split("=", 1) for variable in variables)
    return env, [os.path.expanduser(word) for word in words[len(variables) :]]  # noqa: PTH111


def _server(line: str, namespace: str | None, directory: str) -> ServerDefinition:
    env, (command, *args) = command_parts(line)
    given = {
        "command": sys.executable if command == "{python}" else command,
        "args": args,
        "env": env,
        "cwd": str(Path(directory).absolute()),
        "namespace": namespace,
    }
    return parse(ServerDefinition, given, Document(None, "command"))


def _declared(settings: Settings, options: Options) -> Iterable[Forward]:
    return declared_forwards(read_config(""), settings, Path(options.directory)).values()
