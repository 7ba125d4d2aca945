"""What a reader must know before trusting a run's figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from gateway.files import portable_name
from gateway.model.reasons import Reason
from workbench.cases.fields import ToolList
from workbench.cases.finding import unread_files
from workbench.cases.warnings import miscased_arguments, warnings_of
from workbench.compiled import CompiledProject
from workbench.display import counted
from workbench.suite.case_result import CaseResult
from workbench.suite.manifest import Run

_BY_CASE: dict[str, Callable[[CaseResult], bool]] = {
    "No recording fits {}: the call is new, or its prompt or model has changed. "
    'Record with `workbench test --record` or `engines="record"`.': lambda each: each.unrecorded,
    "The gate broke on {} and let the call through, because `on_failure` is allow.": lambda each: (
        each.failed_open and each.verdict != "passed"
    ),
    "The mode is audit for {}: they are scored by what enforce would do, but the gateway stops none.": (
        lambda each: each.mode == "audit"
    ),
    "Basic audit asks no external engine, so it left out {}. Set `audit_level: full`.": lambda each: (
        each.reason_code == Reason.EXTERNAL_SKIPPED
    ),
    "Governance is disabled for {}, so nothing judged them.": lambda each: each.mode == "disabled",
    "The engine timed out on {}. A local model answers one call at a time: try `--concurrency 1`, "
    "or raise `limits.model_timeout_ms` in workbench.toml.": lambda each: (
        each.reason_code == Reason.REMOTE_TIMEOUT and not each.case.replies
    ),
    "The model could not read all of {}, so nothing judged that and it was refused. "
    "Give the model a larger context, or show it less `history`.": lambda each: (
        each.reason_code == Reason.CONTEXT_EXCEEDED != each.case.reason_code
    ),
    "tools.json lacks the tool of {}, so `pin_tools` held it and nothing else judged it. "
    "Renew the file with `workbench tools save`, or `project.catalog = project.discover()`.": lambda each: (
        each.reason_code == Reason.TOOL_HELD != each.case.reason_code
    ),
    "The repeats of {} did not agree. Each counts as its worst repeat.": lambda each: each.flaky,
}


def notes_on(results: Sequence[CaseResult], run: Run, project: CompiledProject) -> Iterator[str]:
    if len(results) < run.planned:
        yield f"Interrupted after {len(results):,} of {counted(run.planned, 'case')}."
    elif not len(results):
        yield "There are no cases, so nothing was shown. Add some under cases/."
    elif not any(each.case.is_labelled for each in results):
        yield "No case has an `expect`, so none could pass or fail. Label them to get scores."
    calls = [each for result in results for each in result.calls]
    for sentence, applies in _BY_CASE.items():
        if any(map(applies, calls)):  # Most apply to none, and this is the quick way to see so.
            yield sentence.format(counted(sum(any(map(applies, each.calls)) for each in results), "case"))
    yield from _on_opa([each for each in calls if each.opa], run, project)
    yield from _on_unproven(results)
    yield from warnings_of(each.case for each in results)
    yield from miscased_arguments((each.case for each in results), project.catalog)
    folder = project.root / "cases"
    files = {each.case.file for each in results}
    if any(file and file.is_relative_to(folder) for file in files) and (unread := unread_files(folder)):
        names = [portable_name(path, project.root) for path in unread]
        yield f"Not read, since cases cannot be kept in such a file: {_some(names)}."
    if run.retries:
        yield f"Rate limits and outages caused {run.retries:,} {'retry' if run.retries == 1 else 'retries'}."

    lists = (each.case.expect for each in calls if isinstance(each.case.expect, ToolList))
    named = dict.fromkeys(name for wanted in lists for name in (*wanted.include, *wanted.exclude))
    if unknown := [name for name in named if not project.catalog.find_tool(name)]:
        yield f"No list can hold these tools, which tools.json lacks: {_some(unknown)}."


def _on_opa(results: Sequence[CaseResult], run: Run, project: CompiledProject) -> Iterator[str]:
    held = {evaluator.name for evaluator in project.snapshot.evaluators if evaluator.rego}
    sources = Counter(kind for each in results for kind in {(name in held, how) for name, how in each.opa})
    if count := sources[False, "recorded"]:
        yield (
            f"OPA's decisions on {counted(count, 'case')} were replayed. Its Rego is outside this project, "
            "so an edit to it goes unseen until you run with `--record` or `--live`."
        )
    if run.engines == "replay" and (count := sources[True, "live"]):
        yield (
            f"OPA was started for {counted(count, 'case')} with no recording of this Rego. "
            "After `workbench test --record`, a replay needs no OPA."
        )


def _on_unproven(results: Sequence[CaseResult]) -> Iterator[str]:
    doubted = (each for each in results if each.case.unproven)
    # A captured call that is not saved yet is judged as it came, secrets and all.
    if names := [each.name for each in doubted if not (it := each.case.original) or it.lacks_conversation]:
        yield (
            f"{counted(len(names), 'case')} may not decide as the original call did: {_some(names)}. "
            "Each says why under `unproven`. Check it and delete that key, or save the call "
            "with `keep_secrets=True`."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
