"""Evidence that a gate works.

A *suite* runs cases on a compiled project and gives each a *verdict*: whether it went as expected. The
verdicts make *scores*, the *manifest* says what was tested, and a *diff* pairs two runs case by case.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.suite.case_result import CaseResult as CaseResult
    from workbench.suite.case_runner import CaseRunner as CaseRunner
    from workbench.suite.comparison import Comparison as Comparison
    from workbench.suite.diff import Diff as Diff
    from workbench.suite.results import SuiteResult as SuiteResult
    from workbench.suite.running import run_suite as run_suite
    from workbench.suite.scenario_result import ScenarioResult as ScenarioResult

# Imported on first use, since judging one call needs little of this package.
_HOMES = {
    "CaseResult": "case_result",
    "CaseRunner": "case_runner",
    "Comparison": "comparison",
    "Diff": "diff",
    "ScenarioResult": "scenario_result",
    "SuiteResult": "results",
    "run_suite": "running",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
