"""Where stock Wanaku would see or decide something else."""

from collections.abc import Iterator

from gateway.config.settings import SETTINGS_NAME
from gateway.config.yamltext import read_text
from gateway.files import shown_path
from gateway.model.action import ProcessorLimits
from gateway.pipeline import advice
from gateway.snapshot import Evaluator
from workbench.check.context import CheckContext
from workbench.check.findings import Finding, some
from workbench.replies.stand_in import asking_stand_in

_CODE = "portability"
_MOST_INSTANCES = 32
_MOST_NOTES = 20


def from_wanaku(context: CheckContext) -> Iterator[Finding]:
    for evaluator in context.evaluators:
        for message, fix in _evaluator(context, evaluator):
            yield context.in_config(context.place(evaluator), "note", _CODE, message, fix)
    for position, rule in enumerate(context.rules):
        if keys := rule.keys_wanaku_lacks:
            message = f"Wanaku would refuse {some(keys)} in rule `{rule.id}`."
            at = ("action_policy", "rules", position)
            yield context.in_config(at, "note", _CODE, message, "For Wanaku, make that check in an action.")
    for connection in context.config.connections:
        if keys := connection.keys_wanaku_lacks:
            message = f"Wanaku would refuse {some(keys)} in the connection `{connection.name}`."
            yield context.in_config((connection.section,), "note", _CODE, message, "For Wanaku, remove it.")
    yield from _settings(context)
    notes = [(note, cases) for note, cases in context.portability_notes.items() if note != advice.HIDDEN_TOOL]
    # A note that many cases share says more than one about a single argument's length.
    notes.sort(key=lambda pair: -len(pair[1]))
    for note, cases in notes[:_MOST_NOTES]:
        fix = f"Try {some(case.name for case in cases)} there before you rely on it."
        yield context.in_case(cases[0], "note", _CODE, note.text, fix)
    if rest := [cases[0] for _, cases in notes[_MOST_NOTES:]]:
        message = f"The cases' traces hold {len(rest):,} more notes on Wanaku."
        yield context.in_case(rest[0], "note", _CODE, message, "Run one to read its own.")


def _evaluator(context: CheckContext, evaluator: Evaluator) -> Iterator[tuple[str, str]]:
    """Each difference, with what to do about it."""
    name, definition = evaluator.name, evaluator.definition
    if keys := definition.keys_wanaku_lacks:
        yield f"Wanaku would refuse {some(keys)} in `{name}`.", "For Wanaku, remove it."
    if name in asking_stand_in(context.snapshot):
        yield (
            f"Wanaku has no stand-in, so there every call that `{name}` judges would fail.",
            "Give its connection a real model and url.",
        )
    if definition.trigger.method == "tools/list":
        yield (
            f"On Wanaku the tools that `{name}` hides can still be called, and copies pile up.",
            "There, guard those tools with deny rules or a tools/call evaluator.",
        )
    elif definition.engine.type == "llm":
        yield (
            f"Wanaku shows the judge of `{name}` only the first 500 bytes of each argument.",
            f'To score that, set `target = "wanaku"` in {SETTINGS_NAME}, and run the drill.',
        )
    if name in context.history_readers:
        yield (
            f"`{name}` reads the conversation. On Wanaku the caller chooses which one, "
            "and it lacks tool calls, the latest reply and any content given as a list.",
            "There, do not rely on it against a caller that can set `x-request-id`.",
        )
    if extensions := sorted(evaluator.component.extensions):
        yield (
            f"The action of `{name}` cannot load on Wanaku, which lacks `{'`, `'.join(extensions)}`.",
            "For Wanaku, use only the modules of `wanaku:evaluator`.",
        )
    source = context.project.actions[definition.processor.path].source
    if (evaluator.component.core_instances or 0) > _MOST_INSTANCES or (
        source and source.language == "python"
    ):
        yield (
            f"The action of `{name}` cannot load on Wanaku, whose limit is {_MOST_INSTANCES} core instances.",
            "For Wanaku, write it in JavaScript, TypeScript or Rust.",
        )


def _settings(context: CheckContext) -> Iterator[Finding]:
    path, settings = context.project.root / SETTINGS_NAME, context.project.settings
    lines = read_text(path).splitlines() if path.exists() else []

    def finding(start: tuple[str, ...], message: str, fix: str) -> Finding:
        line = next((number for number, text in enumerate(lines, 1) if text.lstrip().startswith(start)), None)
        return Finding("note", _CODE, message, fix, shown_path(path), line)

    if settings.servers or settings.mcp_servers:
        yield finding(
            ("[servers", "servers", "mcp_servers"),
            f"Wanaku does not read {SETTINGS_NAME} or start stdio servers, so it gets no tools from "
            f"{some([*settings.servers, *(['mcp_servers'] if settings.mcp_servers else [])])}.",
            "For Wanaku, serve them over HTTP and list them under `forwards`.",
        )
    for key in ProcessorLimits.__struct_fields__:
        if (value := getattr(settings.processor, key)) != getattr(ProcessorLimits(), key):
            yield finding(
                (key, f"limits.{key}"),
                f"Wanaku would run actions with its default `{key}`.",
                f"There, set `WANAKU_EVALUATOR_PROCESSOR_{key.upper()}={value}`.",
            )
