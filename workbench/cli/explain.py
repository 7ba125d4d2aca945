"""`workbench explain`: why a running gateway refused a call."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.remote import remote, table

if TYPE_CHECKING:
    from workbench.client import Client
    from workbench.explanation import Explanation

_WIDEST_CELL = 60


@click.command()
@click.argument("event_id", metavar="[ID]", required=False)
@click.option("--caller", help="Without an ID: only this caller's refusals.")
@click.option("--conversation", help="Without an ID: only this conversation's.")
@click.option("--limit", type=click.IntRange(1, 1000), help="Without an ID: how many.  [default: 20]")
@click.option("--save", metavar="NAME", help="Save the call as a case of this name.")
@click.option("--scenario", is_flag=True, help="Save its whole conversation up to it, as a scenario.")
@click.option("--expect", metavar="OUTCOME", help="What that case should give, such as block or allow.")
@click.option(
    "--project",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project to save it in.  [default: this folder]",
)
@remote
def explain(
    client: "Client",
    event_id: str | None,
    caller: str | None,
    conversation: str | None,
    limit: int | None,
    save: str | None,
    scenario: bool,
    expect: str | None,
    project: Path | None,
) -> tuple[Any, str]:
    """Show why a running gateway decided a call as it did, by the event ID in its refusal.

    Without an ID, list the latest refusals, and in audit mode those that enforcing would make.
    """
    if save is None and (expect or project or scenario):
        raise click.UsageError("--scenario, --expect and --project go with --save.")
    if event_id is None:
        if save is not None:
            raise click.UsageError("Give the ID of the call to save.")
        return _refusals(client, caller=caller, conversation_id=conversation, limit=limit or 20)
    if caller or conversation or limit:
        raise click.UsageError("--caller, --conversation and --limit choose what is listed. Give no ID.")

    from workbench import explanation

    found = explanation.explain(event_id, client)
    if save is None:
        return found.data, repr(found)
    return found.data, (_save_scenario if scenario else _save)(found, project or Path(), save, expect)


def _refusals(client: "Client", **filters: Any) -> tuple[Any, str]:
    page = client.audit_events(would_be_action=["block", "reject_malformed", "withhold"], **filters)
    headings = ("ID", "TIME", "CALLER", "NAMESPACE", "CALL", "MODE", "REASON", "DETAIL")
    keys = (
        "event_id",
        "timestamp",
        "actor",
        "namespace",
        lambda event: event.get("target", event["operation"])[:_WIDEST_CELL],
        "attributes.enforcement_mode",
        "reason_code",
        lambda event: _detail(event)[:_WIDEST_CELL],
    )
    _, text = table(page["events"], headings, keys, "No refusals.")
    if (shown := len(page["events"])) < page["total"]:
        text += f"\nThese are the latest {shown:,} of {page['total']:,}."
    return page, text


def _detail(event: dict[str, Any]) -> str:
    rules = event["attributes"].get("deny_rule_ids")
    return f"Denied by rule {', '.join(rules)}." if rules else str(event["explanation"])


def _save_scenario(found: "Explanation", folder: Path, name: str, expect: str | None) -> str:
    from gateway.files import shown_path
    from gateway.model.errors import Error
    from workbench.api import Project
    from workbench.captured import as_judged
    from workbench.cases import load_cases
    from workbench.display import printable

    # The gateway has put substitutes in place of its secrets already.
    call, cases = as_judged(found.call), Project(folder).cases
    if not any("tool_calls" in message for message in call.history):
        raise Error("No reply that the inference proxy recorded asked for this call. Leave out --scenario.")
    [read] = load_cases(call.history, cases.importing(keep_secrets=True))
    doubt = (
        "It was made from the messages alone, so it lacks times, approvals and any result that was changed."
    )
    read = read.replace(call=read.stored_call.by(call.request.caller), unproven=doubt)
    case = cases.add(read, name=name, expect=expect)
    return printable(
        f"The conversation is the scenario '{case.name}' in {shown_path(case.file or folder)}.\n{doubt}"
    )


def _save(found: "Explanation", folder: Path, name: str, expect: str | None) -> str:
    from gateway.files import shown_path
    from workbench.api import Project
    from workbench.display import printable

    call, project = found.call, Project(folder)
    assert found.result
    was = found.result.evaluation.enforced

    def decides_alike(sample: Any) -> tuple[bool, str]:
        now = project.run(sample, engines="replay").evaluation.enforced
        alike = (now.outcome, now.reason_code, now.code) == (was.outcome, was.reason_code, was.code)
        return alike, f"{now.outcome} ({now.reason_code})"

    # Scripted replies would hide a later change to the Rego or the prompt, so they go in only if needed.
    if call.replies and decides_alike(bare := call.with_replies(()))[0]:
        call = bare
    case = project.cases.add(call, name=name, expect=expect)
    alike, now = decides_alike(case)
    lines = [
        f"The call is the case '{case.name}' in {shown_path(case.file or folder)}.",
        f"Offline it gives {now}, as it did on the gateway."
        if alike
        else f"Offline it gives {now}, where the gateway gave {was.outcome} ({was.reason_code}). "
        "The project's files may differ from the gate that ran.",
        "It replays the engine's reply. Remove that from the case to ask the engine again."
        if case.replies
        else "",
        case.unproven,
    ]
    return printable("\n".join(filter(None, lines)))
