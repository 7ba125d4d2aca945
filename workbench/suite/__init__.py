"""Evidence that a gate works.

A *case* is a call with what should become of it. A *judge* runs calls on a bench, with engine replies that
are live or come from *recordings*. A *suite* gives each case a *verdict*, and the verdicts make *scores*.
A *diff* pairs two runs case by case.
"""

from workbench.suite.case import Case, ToolList
from workbench.suite.cases import Cases, load_cases
from workbench.suite.comparison import Comparison
from workbench.suite.diff import Diff
from workbench.suite.judge import Engines, Judge
from workbench.suite.results import SuiteResult
from workbench.suite.running import run_suite
from workbench.suite.verdict import CaseResult

__all__ = [
    "Case",
    "CaseResult",
    "Cases",
    "Comparison",
    "Diff",
    "Engines",
    "Judge",
    "SuiteResult",
    "ToolList",
    "load_cases",
    "run_suite",
]
