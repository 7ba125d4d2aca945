"""Write: the files that make the gate."""

from workbench.studio.panels.action import ActionPanel
from workbench.studio.panels.connections import ConnectionsPanel
from workbench.studio.panels.evaluator import EvaluatorPanel
from workbench.studio.panels.policy import PolicyPanel
from workbench.studio.panels.prompt import PromptPanel
from workbench.studio.panels.rego import RegoPanel
from workbench.studio.panels.schema import SchemaPanel

TABS = ("evaluator", "policy", "prompt", "schema", "action")
"""As in frontend/groups/write.jsx."""
PANELS = (EvaluatorPanel, ConnectionsPanel, PolicyPanel, RegoPanel, PromptPanel, SchemaPanel, ActionPanel)
