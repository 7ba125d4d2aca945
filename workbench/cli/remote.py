"""`workbench evaluators`, `forwards` and `tools`: a running gateway, through its management API."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway import environment
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import dig

if TYPE_CHECKING:
    from workbench.client import Client

Output = tuple[Any, str]
"""What the API returned, and how to say it to a person."""

_Key = str | Callable[[Any], Any]
"""The dotted path of a column's value in a row, or a function of the row."""

_WIDEST_CELL = 100

_expected_revision = click.option(
    "--expected-revision", type=click.IntRange(0), help="Refuse unless this revision is the active one."
)


def remote(command: Callable[..., Output]) -> Callable[..., None]:
    @click.option(
        "--host",
        envvar=environment.HOST,
        default="http://localhost:8080",
        show_default=True,
        show_envvar=True,
        help="The management API.",
    )
    @click.option(
        "--token",
        envvar=environment.TOKEN,
        show_envvar=True,
        help="Its bearer token.  [default: that of your own gateways on this machine]",
    )
    @click.option("--no-auth", is_flag=True, help="Send no token.")
    @click.option("--json", "as_json", is_flag=True, help="Print what the API returned.")
    @functools.wraps(command)
    def run(host: str, token: str | None, no_auth: bool, as_json: bool, **options: Any) -> None:
        from workbench.client import ApiError, Client

        with Client(host, "" if no_auth else token) as client:
            try:
                data, text = command(client, **options)
            except ApiError as error:
                if error.status == 401:
                    raise Error(
                        f"{client.url} needs its token. Set WORKBENCH_TOKEN, or pass --token. "
                        "A gateway that was given none has it in the file that its log names at its start."
                    ) from None
                raise
        click.echo(jsontext.encode(data) if as_json else text)

    return run


def cell(value: Any) -> str:
    """On one line, and with nothing that a terminal would obey: servers choose their tools' descriptions."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    words = " ".join(("-" if value is None else str(value)).split())
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in words)


def table(rows: list[Any], headings: Sequence[str], keys: Sequence[_Key], if_empty: str) -> Output:
    if not rows:
        return rows, if_empty
    values = ([key(row) if callable(key) else dig(row, *key.split(".")) for key in keys] for row in rows)
    lines = [list(headings), *([cell(value) for value in row] for row in values)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return rows, "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@click.group()
def evaluators() -> None:
    """List, update and roll back the evaluators of a running gateway."""


@evaluators.command("list")
@remote
def list_evaluators(client: "Client") -> Output:
    """Show the evaluators in force, in the order in which they are tried."""
    headings = ("NAME", "METHOD", "NAMESPACE", "ENGINE", "PROCESSOR")
    keys = (
        "name",
        "trigger.method",
        lambda row: row["trigger"].get("namespace") or "(all)",
        "engine.type",
        "processor.path",
    )
    return table(client.evaluators(), headings, keys, "No evaluators.")


@evaluators.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_expected_revision
@remote
def update(client: "Client", file: Path, expected_revision: int | None) -> Output:
    """Replace all evaluators with those in a YAML or JSON FILE, such as wanaku.yaml."""
    answer = client.update_evaluators(_read_evaluators(file), expected_revision)
    names = ", ".join(cell(each["name"]) for each in answer["evaluators"]) or "no evaluators"
    return answer, f"Revision {answer['revision']['id']} is active: {names}."


def _read_evaluators(path: Path) -> list[Any]:
    """Only the evaluators are sent: the rest of a wanaku.yaml holds credentials."""
    from gateway.config import parse_evaluators
    from gateway.config.yamltext import Document, read_text, read_yaml

    text = read_text(path)
    try:
        # JSON first, since YAML refuses some of it: the surrogate pair that stands for an emoji, say.
        document = Document(jsontext.loads(text), str(path))
    except ValueError:
        document = read_yaml(text, str(path))
    listed, at = document.data, []
    while isinstance(listed, dict):
        listed = listed.get("evaluators")
        at.append("evaluators")
    if listed is None:
        message = "there is no list of evaluators here. To remove them all, write 'evaluators: []'."
        raise InvalidInput([Problem(message, str(path))])
    return [definition.dump() for definition in parse_evaluators(listed, document, at)]


@evaluators.command()
@remote
def revisions(client: "Client") -> Output:
    """Show the kept revisions, newest first."""
    headings = ("ID", "STATUS", "ORIGIN", "CREATED", "CHECKSUM", "FAILURE")
    keys = ("id", "status", "origin", "created_at", "checksum", "failure_reason")
    return table(client.revisions(), headings, keys, "No revisions.")


@evaluators.command()
@click.argument("revision", type=click.IntRange(1))
@_expected_revision
@remote
def rollback(client: "Client", revision: int, expected_revision: int | None) -> Output:
    """Run the whole gate of an earlier REVISION again, with the very components that it had."""
    answer = client.rollback(revision, expected_revision)
    return answer, f"Revision {answer['revision']['id']} is active. It has the gate of revision {revision}."


@click.group()
def forwards() -> None:
    """Attach MCP servers to a running gateway."""


@forwards.command()
@click.option("--service", required=True, metavar="URL", help="The server's Streamable HTTP address.")
@click.option("--name", required=True)
@click.option("--namespace", help="Where its tools go.  [default: default]")
@click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="For policy rules to select on.")
@click.option("--replace", is_flag=True, help="Replace a forward of this name.")
@remote
def add(
    client: "Client", service: str, name: str, namespace: str | None, labels: tuple[str, ...], replace: bool
) -> Output:
    """Register a server and discover what it offers."""
    if not all("=" in label for label in labels):
        raise click.BadParameter("write it as KEY=VALUE.", param_hint="--label")
    added = client.add_forward(
        name, service, namespace, dict(label.split("=", 1) for label in labels), replace
    )
    status = cell(added["forward"].get("statusMessage", ""))
    if not added["forward"]["available"]:
        return added, f"Added {name}, but it is unavailable: {status}\nThe gateway will keep trying it."
    return added, f"Added {name}: {_discovered(added)}. {status}".strip()


def _discovered(answer: Any) -> str:
    counts = {kind: answer[f"{kind}s_discovered"] for kind in ("tool", "resource", "prompt")}
    return ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in counts.items())


def _forward_name(command: Callable[..., Output]) -> Callable[..., Output]:
    @click.argument("positional", metavar="[NAME]", required=False)
    @click.option("--name", help="The forward, if not given as NAME.")
    @functools.wraps(command)
    def run(client: "Client", positional: str | None, name: str | None) -> Output:
        if bool(positional) == bool(name):
            raise click.UsageError("Name the forward, once.")
        return command(client, positional or name)

    return run


@forwards.command("list")
@remote
def list_forwards(client: "Client") -> Output:
    """Show the forwards and whether they can be reached."""
    headings = ("NAME", "NAMESPACE", "ADDRESS", "AVAILABLE", "STATUS")
    keys = ("name", "namespace", "address", "available", "statusMessage")
    return table(client.forwards(), headings, keys, "No forwards.")


@forwards.command()
@remote
@_forward_name
def refresh(client: "Client", name: str) -> Output:
    """Discover a forward again."""
    refreshed = client.refresh_forward(name)
    return refreshed, f"Refreshed {name}: {_discovered(refreshed)}."


@forwards.command()
@remote
@_forward_name
def remove(client: "Client", name: str) -> Output:
    """Remove a forward and its tools."""
    return client.remove_forward(name), f"Removed {name}."


@click.group()
def tools() -> None:
    """Save a project's tools, or see, switch and accept those of a running gateway."""


@tools.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def save(folder: Path) -> None:
    """Write the tools that the project's servers list now to tools.json. No gateway needs to run."""
    from workbench.api import Project

    project = Project(folder)
    project.catalog = found = project.discover()
    click.echo(f"Saved the tools in tools.json: {', '.join(cell(each['name']) for each in found) or 'none'}.")


@tools.command("list")
@click.option("--namespace", help="Only this namespace.")
@remote
def list_tools(client: "Client", namespace: str | None) -> Output:
    """Show the tools, disabled ones too."""
    found = [each for each in client.tools() if namespace in (None, each.get("namespace"))]
    headings = ("NAME", "NAMESPACE", "FORWARD", "ENABLED", "DESCRIPTION")
    keys = ("name", "namespace", "forwardId", _availability, lambda row: row["description"][:_WIDEST_CELL])
    return table(found, headings, keys, "No tools.")


def _availability(tool: Any) -> bool | str:
    return "held" if tool["enabled"] and tool.get("held") else bool(tool["enabled"])


@tools.command()
@remote
def changes(client: "Client") -> Output:
    """Show what servers have changed in their tools, prompts and instructions."""
    from workbench.display.definition_changes import DefinitionChanges

    found = client.definition_changes()
    advice = "\n\nTo accept some, run `workbench tools accept ID...`." if found else ""
    return found, repr(DefinitionChanges(found)) + advice


@tools.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@remote
def accept(client: "Client", ids: tuple[str, ...]) -> Output:
    """Accept the very definitions that `changes` showed under these IDs."""
    answer = client.accept_changes(ids)
    lines = [f"Accepted: {cell(each['summary'])}" for each in answer["accepted"]]
    if answer["revision"]:
        lines.append(
            f"Revision {answer['revision']} is active. Renew the project's tools.json too, "
            "or its next deploy holds these tools again."
        )
    return answer, "\n".join(lines)


def _switch(verb: str, summary: str) -> None:
    @tools.command(verb, help=summary)
    @click.argument("name")
    @click.option("--namespace", help="[default: default]")
    @remote
    def switch(client: "Client", name: str, namespace: str | None) -> Output:
        tool = client.enable_tool(name, namespace, verb == "enable")
        return tool, f"{name} is {'enabled' if tool['enabled'] else 'disabled'}."


_switch("enable", "List a tool and let it be called again.")
_switch("disable", "Hide a tool and refuse calls to it, also after a restart.")
