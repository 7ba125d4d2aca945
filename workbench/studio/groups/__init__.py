"""The Studio's groups, by what the author is doing. Each has its components in frontend/groups/."""

from workbench.studio.groups import prove, run, write
from workbench.studio.panels.base import Panel
from workbench.studio.panels.history import HistoryPanel
from workbench.studio.panels.shell import ShellPanel
from workbench.studio.panels.trace import TracePanel

TABS = (*write.TABS, *prove.TABS, *run.TABS)
PANEL_TYPES: tuple[type[Panel], ...] = (
    ShellPanel,
    HistoryPanel,
    TracePanel,
    *write.PANELS,
    *prove.PANELS,
    *run.PANELS,
)
