"""The Studio: a project's files as editors, with their consequences beside them.

widget          `Studio`, what a cell shows
link            the one connection to the browser that a project's widgets share
workspace       the state behind them, and the thread that keeps it in step with the files
panels/         for each panel, what it shows and what its buttons call
documents       text being edited: saved when it is valid, and otherwise kept as a draft
drafts          where that text is kept
latest_results  the latest result of each case, and the previews that follow an edit
saving          a call as a case, and what to say of it
jobs            slow work, with progress and cancelling
frontend/       the browser's side, which hatch_build.py bundles into static/
"""

from workbench.studio.widget import Studio

__all__ = ["Studio"]
