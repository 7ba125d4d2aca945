"""rustc's diagnostics as Problems."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gateway.model.errors import Problem
from workbench.build.processes import Finished
from workbench.build.rust.cargo import messages
from workbench.build.source import relative_name

_NO_EVALUATE = "Define `fn evaluate(ctx: wanaku::EvaluationContext)`, with no return value."
_NO_WORLD = (
    "The crate compiles, but is no action. Generate bindings for the whole evaluator-action world, "
    "implement their `Guest`, and pass it to `export!`."
)


def problems(finished: Finished, level: str, workspace: Path, crate: Path) -> list[Problem]:
    """With file names relative to `crate`. rustc gives them relative to `workspace`."""
    found = []
    for message in messages(finished, "compiler-message"):
        diagnostic = message["message"]
        span = next((span for span in diagnostic["spans"] if span["is_primary"]), None)
        if diagnostic["level"] != level or (span is None and level != "error"):
            continue
        if span is None and "failed to decode world" in diagnostic["rendered"]:
            found.append(Problem(_NO_WORLD))
            continue
        if span is None:
            notes = [child["message"][-600:] for child in diagnostic["children"][-1:]]
            found.append(Problem("\n".join([diagnostic["message"], *notes])))
            continue
        text = "; ".join(filter(None, [diagnostic["message"], span["label"], *_help(diagnostic)]))
        while span["expansion"]:  # The author wrote the macro's call, not its body.
            span = span["expansion"]["span"]
        file = Path(relative_name(workspace / span["file_name"], crate))
        if level == "error" or file.name != "bindings.rs":
            found.append(Problem(text, file.as_posix(), span["line_start"], span["column_start"]))
    return found


def without_glue(found: list[Problem], entry: str, last_line: int) -> list[Problem]:
    """Problems in the lines that we append to a single file have their cause in the author's."""
    ours = [each for each in found if each.file == entry and (each.line or 0) > last_line]
    if theirs := [each for each in found if each not in ours]:
        return theirs
    if any("delimiter" in each.message or "unterminated" in each.message for each in ours):
        return [Problem(ours[0].message, entry, last_line)]
    return [Problem(_NO_EVALUATE)] if ours else []


def _help(diagnostic: dict[str, Any]) -> Iterator[str]:
    for child in diagnostic["children"]:
        if child["level"] == "help":
            edits = [span["suggested_replacement"] for span in child["spans"][:1]]
            edit = (edits[0] or "").strip() if edits else ""
            yield f"{child['message']}: `{edit}`" if edit and "\n" not in edit else child["message"]
