"""Prove: what the gate decides, before it runs."""

from workbench.studio.panels.cases import CasesPanel
from workbench.studio.panels.chosen_case import ChosenCasePanel
from workbench.studio.panels.compare import ComparePanel
from workbench.studio.panels.drill import DrillPanel
from workbench.studio.panels.paying import PayingPanel
from workbench.studio.panels.report import ReportPanel
from workbench.studio.panels.request import RequestPanel
from workbench.studio.panels.tune import TunePanel
from workbench.studio.panels.versions import VersionsPanel

TABS = ("request", "cases", "compare", "tune", "drill")
"""As in frontend/groups/prove.jsx."""
PANELS = (
    RequestPanel,
    CasesPanel,
    ChosenCasePanel,
    ComparePanel,
    TunePanel,
    VersionsPanel,
    DrillPanel,
    ReportPanel,
    PayingPanel,
)
