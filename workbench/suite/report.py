"""One HTML file for a reviewer. It runs no script and fetches nothing."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from workbench.display import Shown, render
from workbench.suite.diff import Diff

if TYPE_CHECKING:
    from workbench.suite.results import SuiteResult

# Beyond these a page gets too heavy to open. The JSON and CSV have every case.
_LIMITS = {"most_failures": 300, "most_cases": 2000, "most_changes": 500}


def report_html(results: "SuiteResult", diff: Diff | None, check: Shown | None, drill: Shown | None) -> str:
    release = version("evaluator-workbench")
    return render(
        "report.html", results=results, diff=diff, check=check, drill=drill, release=release, **_LIMITS
    )
