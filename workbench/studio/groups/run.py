"""Run: operating the gateway, watching its calls, deciding what waits, and connecting agents."""

from workbench.studio.panels.agents import AgentsPanel
from workbench.studio.panels.gateway import GatewayPanel
from workbench.studio.panels.inbox import InboxPanel
from workbench.studio.panels.servers import ServersPanel
from workbench.studio.panels.traffic import TrafficPanel

TABS = ("gateway", "traffic", "inbox", "agents")
"""As in frontend/groups/run.jsx."""
PANELS = (GatewayPanel, ServersPanel, TrafficPanel, InboxPanel, AgentsPanel)
