"""Prove: what the gate decides, before it runs."""

from workbench.studio.panels.cases import CasesPanel
from workbench.studio.panels.chosen_case import ChosenCasePanel
from workbench.studio.panels.compare import ComparePanel
from workbench.studio.panels.drill import DrillPanel
from workbench.studio.panels.paying import PayingPanel
from workbench.studio.panels.report import ReportPanel
from workbench.studio.panels.request import RequestPanel

TABS = ("request", "cases", "compare", "drill")
"""As in frontend/groups/prove.jsx."""
PANELS = (
    RequestPanel,
    CasesPanel,
    ChosenCasePanel,
    ComparePanel,
    DrillPanel,
    ReportPanel,
    PayingPanel,
)
