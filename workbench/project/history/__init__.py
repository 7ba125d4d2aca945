"""The one history of writes to a project's files, which can be undone and outlives the process.

change     what one write did to one file
step       the changes that a person made as one act, with a label
conflict   a write that would replace an edit which the writer has not seen
"""

from workbench.project.history.change import Conflict
from workbench.project.history.history import History
from workbench.project.history.store import Step

__all__ = ["Conflict", "History", "Step"]
