"""Run: the gateway, and the calls that reach it."""

from workbench.studio.panels.gateway import GatewayPanel

TABS = ("gateway",)
"""As in frontend/groups/run.jsx."""
PANELS = (GatewayPanel,)
