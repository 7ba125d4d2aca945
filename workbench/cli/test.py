"""`workbench test`, `check` and `drill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.network import make_room_for_connections
from workbench import garbage

if TYPE_CHECKING:
    from workbench.api import Project
    from workbench.replies.recorder import Engines
    from workbench.suite import SuiteResult

_OUTPUT = click.Path(dir_okay=False, path_type=Path)

_project_folder = click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=".")
_dry_run = click.option(
    "--dry-run", is_flag=True, help="Only say how many requests --record or --live would send to paid models."
)


def _chosen_engines(record: bool, live: bool) -> "Engines":
    if record and live:
        raise Error("Choose --record or --live, not both.")
    return "record" if record else "live" if live else "replay"


@click.command()
@_project_folder
@click.option("--cases", "files", multiple=True, metavar="FILE", help="Run these in place of the project's.")
@click.option("--tag", "tags", multiple=True, help="Run only the cases with this tag. Repeat it for more.")
@click.option(
    "--record", is_flag=True, help="Ask the engines for what has no recording, and keep the replies."
)
@click.option("--live", is_flag=True, help="Ask the engines for everything, and keep nothing.")
@_dry_run
@click.option("--repeats", default=1, help="Judge each case this many times, to find flaky ones.")
@click.option("--concurrency", type=int, help="Cases in flight at once.  [default: 8]")
@click.option("--target", metavar="workbench|wanaku", help="Build prompts as this gateway does.")
@click.option("--goal", help="Chooses the threshold for a judge's score: 'miss nothing, then block least'.")
@click.option(
    "--baseline",
    type=_OUTPUT,
    help="A saved baseline. Fail if a call went from blocked to allowed, or a safeguard is weaker.",
)
@click.option("--save-baseline", type=_OUTPUT, help="Write a baseline to commit, for a later --baseline.")
@click.option("--check", is_flag=True, help="Also run `check`, and put its findings in the report.")
@click.option("--drill", is_flag=True, help="Also run `drill`, and put its findings in the report.")
@click.option("--prune", is_flag=True, help="Delete the recordings that no target, repeat or drill uses.")
@click.option("--json", "json_file", type=_OUTPUT, help="Write the results as JSON.")
@click.option("--junit", type=_OUTPUT, help="Write them as JUnit XML.")
@click.option("--csv", "csv_file", type=_OUTPUT, help="Write them as CSV.")
@click.option("--html", type=_OUTPUT, help="Write one self-contained report.")
def test(folder: Path, files: tuple[str, ...], tags: tuple[str, ...], **given: Any) -> None:
    """Run a project's cases on its built actions, with recorded engine replies.

    Exit status: 0 if all is well, 1 if a case failed or is undetermined, 2 if the suite could not run.
    """
    engines = _chosen_engines(given["record"], given["live"])
    if given["prune"] and (files or tags or given["live"]):
        raise Error("--prune must see every recording in use, so it cannot go with --cases, --tag or --live.")
    if given["save_baseline"] and (files or tags):
        raise Error("--save-baseline needs every case, so it cannot go with --cases or --tag. Use --json.")
    make_room_for_connections()
    garbage.pause()
    click.get_current_context().call_on_close(garbage.resume)
    from workbench.api import Project
    from workbench.cases import load_cases
    from workbench.suite import Diff
    from workbench.suite.side import Side

    project = Project(folder)
    # Read first: an output may replace this very file, and a wrong path should cost no model calls.
    before = Side.load(given["baseline"]) if given["baseline"] else None
    # Not `project.cases`, which keeps each file's bytes for the sake of edits.
    own = load_cases(project.cases.folder, None) if project.cases.folder.is_dir() and not files else None
    cases = load_cases(files or project.cases) if own is None else own
    cases = cases.tagged(*tags) if tags else cases
    if not cases:
        raise Error(
            f"There are no cases in {', '.join(files) or project.cases.folder}, so nothing was tested."
        )
    _protect_inputs(
        project,
        {case.file for case in cases},
        [given[key] for key in ("save_baseline", "json_file", "junit", "csv_file", "html")],
    )

    garbage.resume()
    keys = ("repeats", "concurrency", "target", "goal")
    options = {key: given[key] for key in keys if given[key] is not None}
    if given["dry_run"]:
        click.echo(project.forecast("test", cases, engines=engines, **options))
        if given["drill"]:
            drilled = project.forecast("drill", cases, engines=engines, target=given["target"])
            click.echo(f"Its drill, counted by itself: {drilled}")
        return
    results = project.test(cases, engines=engines, **options)
    results.project_cases = own or results.project_cases
    diff = Diff(before, results.side(), is_whole=not (files or tags)) if before else None
    parts: dict[str, Any] = {"baseline": diff} if diff else {}
    if given["check"]:
        parts["check"] = project.check(cases)
    if given["drill"] and not results.interrupted:
        parts["drill"] = project.drill(cases, engines=engines, target=given["target"])
    click.echo("\n\n".join(map(repr, (results, *parts.values()))))
    _write(results, parts, given)
    if given["prune"] and not results.interrupted:
        runs = [results, parts["drill"]] if "drill" in parts else [results]
        click.echo(f"Unused recordings deleted: {len(project.prune(*runs)):,}.")

    # Against a baseline, unlabelled cases are evidence too.
    cases_pass = not results.failures if diff else results.ok
    if not (cases_pass and all(part.ok for part in parts.values())):
        raise SystemExit(1)


def _write(results: "SuiteResult", parts: dict[str, Any], given: dict[str, Any]) -> None:
    diff = parts.get("baseline")

    def may_replace(path: Path) -> bool:
        """Not a baseline that failed, or the next run would compare with the fault itself, and pass."""
        if diff and not diff.ok and path.resolve() == given["baseline"].resolve():
            click.echo(f"{path} is the baseline, and was left as it is.")
            return False
        return True

    if (path := given["save_baseline"]) and may_replace(path):
        try:
            click.echo(f"Wrote {results.save_baseline(path)}. Commit it with the gate.")
        except Error as error:  # The run failed or was cut short, and its other files are still wanted.
            click.echo(error)
    if (path := given["json_file"]) and may_replace(path):
        results.to_json(path, **{name: part.to_data() for name, part in parts.items()})
    if path := given["junit"]:
        results.to_junit(path, baseline=diff)
    if path := given["csv_file"]:
        results.to_csv(path)
    if path := given["html"]:
        results.report(path, **parts)


def _protect_inputs(project: "Project", inputs: set[Path | None], outputs: list[Path | None]) -> None:
    read = {path.resolve() for path in (*inputs, project.file.path, project.root / "tools.json") if path}
    for path in filter(None, outputs):
        if path.resolve() in read or path.resolve().is_relative_to(project.cases.folder.resolve()):
            raise Error(f"{path} is where this run's input is. Write the results somewhere else.")


@click.command()
@_project_folder
@click.option("--strict", is_flag=True, help="Also fail on a warning.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def check(folder: Path, strict: bool, as_json: bool) -> None:
    """Find what is wrong or risky in a project. It builds nothing and calls no model.

    Exit status: 0 if there are only warnings and notes, 1 on an error, 2 if there is no project to check.
    """
    from workbench.api import Project

    result = Project(folder).check()
    click.echo(jsontext.encode(result.to_data()) if as_json else repr(result))
    if not result.ok or (strict and result.summary["warning"]):
        raise SystemExit(1)


@click.command()
@_project_folder
@click.option("--cases", "files", multiple=True, metavar="FILE", help="Start from these, not the project's.")
@click.option("--record", is_flag=True, help="Ask the engines about new attempts, and keep the replies.")
@click.option("--live", is_flag=True, help="Ask the engines about every attempt, and keep nothing.")
@_dry_run
@click.option("--injections", type=int, metavar="N", help="Try at most N pairs of a result and an attack.")
@click.option("--save", is_flag=True, help="Add what gets through to cases/drill.yaml.")
@click.option(
    "--waive",
    "waived",
    multiple=True,
    metavar="ID",
    help="Accept this finding in waivers.yaml. Repeat it for more.",
)
@click.option("--reason", help="Why the waived findings are acceptable.")
@click.option("--by-rule", is_flag=True, help="Waive them for every case that the same rule stops.")
@click.option("--strict", is_flag=True, help="Also fail on what was not tested, and on an unused waiver.")
@click.option("--json", "as_json", is_flag=True, help="Print every attempt as JSON.")
def drill(folder: Path, files: tuple[str, ...], waived: tuple[str, ...], **given: Any) -> None:
    """Try faults, disguises and injections on the built gate, and say which get through.

    Exit status: 0 if none did or those are waived, 1 if any other did, 2 if the drill could not run.
    """
    from workbench.api import Project

    engines, reason = _chosen_engines(given["record"], given["live"]), given["reason"]
    if (waived or reason or given["by_rule"]) and not (waived and reason):
        raise Error('A waiver needs a finding and a reason: --waive ID --reason "why it is acceptable".')
    project = Project(folder)
    if given["dry_run"]:
        click.echo(project.forecast("drill", files or None, engines=engines, injections=given["injections"]))
        return
    result = project.drill(files or None, engines=engines, injections=given["injections"])
    if waived:
        result = result.waive(*waived, reason=reason, by_rule=given["by_rule"])
    click.echo(jsontext.encode(result.to_data()) if given["as_json"] else repr(result))
    if waived:
        click.echo("Wrote waivers.yaml. Commit it with the gate.", err=True)
    if given["save"] and not result.ok:
        click.echo(result.save_to(project.cases, "drill.yaml")[1], err=True)
    # With other cases than the project's, a waiver may be for one that was left out.
    has_gaps = not result.complete or (result.unused_waivers and not files)
    if not result.ok or (given["strict"] and has_gaps):
        raise SystemExit(1)
