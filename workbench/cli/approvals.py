"""`workbench approvals`. The key is typed or named each time, so an agent that runs the command has none."""

import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

import click

from gateway import approver_keys, environment
from gateway.model.errors import Error
from workbench.cli.remote import Output, remote, table
from workbench.display.approvals import Approval, caller_of, what_follows

if TYPE_CHECKING:
    from workbench.client import Client

_WATCH_SECONDS = 1
_KEY_TRIES = 3
_ONLY_SHOWS = (
    "Standard input is not a terminal, so this only shows calls. "
    "To answer them, run it in a terminal, and type the key or name its file."
)
_STATUSES = ("pending", "approved", "denied", "used", "expired", "all")


def _as_approver(command: Callable[..., Output]) -> Callable[..., None]:
    @click.option(
        "--key-file",
        type=click.File(errors="replace"),
        help="A file with your approver's key, or - for standard input.  [default: ask for it]",
    )
    @remote
    @functools.wraps(command)
    def run(client: "Client", key_file: TextIO | None, **options: Any) -> Output:
        from workbench.client import ApiError

        if key_file and not key_file.isatty():  # A typed key is asked for, so that it is not echoed.
            client.use_approver_key(key_file.readline(1000))
        while True:
            try:
                return command(client, **options)
            except ApiError as error:
                if error.status != 401:
                    raise
            if client.has_approver_key:
                raise Error(f"{client.url}: {approver_keys.UNKNOWN_KEY}")
            _ask_for_key(client)  # An approver need not have the management token.

    return run


def _ask_for_key(client: "Client") -> None:
    from workbench.client import ApiError

    if client.has_approver_key:
        return
    if not sys.stdin.isatty():
        raise Error(
            "This takes an approver's key. Run it in a terminal to be asked for it, or pass --key-file."
        )
    for tries_left in reversed(range(_KEY_TRIES)):
        client.use_approver_key(click.prompt("Your approver's key", hide_input=True, err=True))
        try:
            client.approver()
            return
        except ApiError as error:
            if error.status not in (401, 403) or not tries_left:
                raise Error(str(error)) from None
            click.echo(error, err=True)


def _need_key(client: "Client") -> None:
    if not client.approvers():
        raise Error(approver_keys.NO_APPROVER)
    _ask_for_key(client)


@click.group()
def approvals() -> None:
    """See and answer the calls that wait for a person."""


@approvals.command("new-key")
@click.argument("name")
def new_key(name: str) -> None:
    """Make a key for the approver NAME, and print it with what the gateway must be told. Nothing is saved."""
    key = approver_keys.new_key()
    declared = approver_keys.declaration(name, key)
    click.echo(
        f"This is the key of {name}. Keep it in a password manager, where no agent can read it.\n\n"
        f"  {key}\n\n"
        f"Start the gateway with this flag, or put its value in {environment.APPROVERS}. It is no secret.\n\n"
        f"  --approver {declared}"
    )


@approvals.command("list")
@click.option("--status", type=click.Choice(_STATUSES), default="pending", show_default=True)
@click.option("--caller", help="Only this caller's.")
@_as_approver
def list_approvals(client: "Client", status: str, caller: str | None) -> Output:
    """Show the approvals, oldest first."""
    headings = ("ID", "STATUS", "CALLER", "NAMESPACE", "CALL", "ASKED", "ANSWERED BY")
    keys = ("id", "status", caller_of, "namespace", "target", "asked_at", "answered_by")
    empty = "No approvals." if status == "all" else f"No approval is {status}."
    rows, text = table(client.approvals(status, caller), headings, keys, empty)
    return rows, text if client.approvers() else f"{text}\n\n{approver_keys.NO_APPROVER}"


@approvals.command()
@click.argument("id")
@click.option(
    "--reveal", is_flag=True, help="Also show what looks like a secret. It takes a key, and is audited."
)
@_as_approver
def show(client: "Client", id: str, reveal: bool) -> Output:
    """Show the exact call, who made it, and why it needs approval."""
    if reveal:
        _need_key(client)
    found = client.approval(id, reveal)
    return found, repr(Approval(found))


@approvals.command()
@click.argument("id")
@click.option("--accept-hidden", is_flag=True, help="Even if a part of it is hidden as a secret.")
@_as_approver
def approve(client: "Client", id: str, accept_hidden: bool) -> Output:
    """Let this very call run once."""
    found = Approval(client.approval(id))
    click.echo(repr(found), err=True)
    if found["hidden"] and found["status"] == "pending" and not accept_hidden:
        raise Error(
            f"A part of it is hidden. Read it with `workbench approvals show {found['id']} --reveal`, "
            "and then approve it with --accept-hidden."
        )
    _need_key(client)
    return _answered(client.approve(id, accept_hidden))


@approvals.command()
@click.argument("id")
@_as_approver
def deny(client: "Client", id: str) -> Output:
    """Refuse this very call."""
    click.echo(repr(Approval(client.approval(id))), err=True)
    _need_key(client)
    return _answered(client.deny(id))


def _answered(row: dict[str, Any]) -> Output:
    if row["status"] == "denied":
        return row, f"{row['answered_by']} has denied {row['id']}."
    return row, f"{row['answered_by']} has approved {row['id']}.\n{what_follows(row)}"


@approvals.command()
@_as_approver
def watch(client: "Client") -> Output:
    """Show each call as it comes, until Ctrl-C. In a terminal, ask for your answer to it."""
    from workbench.client import ApiError

    if answers := sys.stdin.isatty():
        _need_key(client)
        click.echo(f"You answer as {client.approver()}.", err=True)
    elif not client.approvers():
        click.echo(approver_keys.NO_APPROVER, err=True)
    else:
        if client.has_approver_key:
            client.approver()
        click.echo(_ONLY_SHOWS, err=True)
    waiting = client.approvals()
    click.echo("Watching for calls that need approval. Press Ctrl-C to stop.", err=True)
    seen, problem = set[str](), ""
    with suppress(KeyboardInterrupt, click.Abort):
        while True:
            try:
                for id in [each["id"] for each in waiting if each["id"] not in seen]:
                    if (found := Approval(client.approval(id)))["status"] == "pending":
                        click.echo(f"\n{found!r}")
                        if answers:
                            _put_to_person(client, found)
                    seen.add(id)
                time.sleep(_WATCH_SECONDS)
                waiting = client.approvals()
                if problem:
                    click.echo("Watching again.", err=True)
                problem = ""
            except ApiError as error:
                if error.status in (401, 403):
                    raise
                if problem != str(error):  # The gateway is restarting, say, or someone else was first.
                    click.echo(problem := str(error), err=True)
                waiting = []
    return None, "Stopped."


def _put_to_person(client: "Client", found: Approval) -> None:
    while True:
        # Habit must not approve what the person has not seen.
        choices = ["reveal", "approve-hidden"] if found["hidden"] else ["approve"]
        if found["hidden"]:
            click.echo("A part of it is hidden. Reveal that before you approve, or approve it unseen.")
        _forget_typed_ahead()
        with _telling_if_settled(client, found["id"]):
            choice = click.prompt(
                "Your answer", type=click.Choice([*choices, "deny", "skip"], case_sensitive=False)
            )
        if choice != "reveal":
            break
        click.echo(repr(found := Approval(client.approval(found["id"], reveal=True))))
        if found["status"] != "pending":
            return
    if choice.startswith("approve"):
        click.echo(_answered(client.approve(found["id"], accept_hidden=True))[1])
    elif choice == "deny":
        click.echo(_answered(client.deny(found["id"]))[1])


@contextmanager
def _telling_if_settled(client: "Client", id: str) -> Iterator[None]:
    """The question stays, or an answer that was meant for this call could go to the next one."""
    answered = threading.Event()

    def look() -> None:
        while not answered.wait(_WATCH_SECONDS):
            with suppress(Error):  # If the gateway is down, the answer will find that out.
                if (row := client.approval(id))["status"] != "pending" and not answered.is_set():
                    how = f"was answered by {row['answered_by']}, and " if row["answered_by"] else ""
                    click.echo(f"\n{id} {how}is {row['status']}. Type skip to see the next call: ", nl=False)
                    return

    threading.Thread(target=look, daemon=True).start()
    try:
        yield
    finally:
        answered.set()


def _forget_typed_ahead() -> None:
    """What was typed before a call was shown is no answer to it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
