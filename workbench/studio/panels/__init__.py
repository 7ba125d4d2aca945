"""For each panel, the state that it shows and the commands behind its controls."""

from workbench.studio.panels.action import ActionPanel
from workbench.studio.panels.base import Panel
from workbench.studio.panels.cases import CasesPanel
from workbench.studio.panels.compare import ComparePanel
from workbench.studio.panels.drill import DrillPanel
from workbench.studio.panels.evaluator import EvaluatorPanel
from workbench.studio.panels.gateway import GatewayPanel
from workbench.studio.panels.policy import PolicyPanel
from workbench.studio.panels.prompt import PromptPanel
from workbench.studio.panels.request import RequestPanel
from workbench.studio.panels.schema import SchemaPanel
from workbench.studio.panels.shell import ShellPanel
from workbench.studio.panels.trace import TracePanel

PANEL_TYPES: tuple[type[Panel], ...] = (
    ShellPanel,
    EvaluatorPanel,
    PolicyPanel,
    PromptPanel,
    SchemaPanel,
    ActionPanel,
    RequestPanel,
    TracePanel,
    CasesPanel,
    ComparePanel,
    DrillPanel,
    GatewayPanel,
)
"""In the order of the tabs. The shell and the trace have no tab."""
