"""The Studio: a project's files as editors, with their consequences beside them.

Its state lives on the loop of `workbench.bridge`. Commands and jobs change it, and views only read it.

widget          `Studio`, what a cell shows
link            the one connection to the browser that a project's widgets share
command_loop    carries out the commands in order, and publishes the views that changed
tracking        notes what each view read, so that it is made again only when that changes
workspace       what the panels share
files           the project's files as last read, and the revision that they amount to
basis           what a result came from, and whether that has changed
groups/         Write, Prove and Run: the tabs and panels of each
panels/         for each panel, its views and its commands
documents       text being edited: saved when it is valid, and otherwise kept as a draft
drafts          where that text is kept
latest_results  the latest result of each case, kept up to date by previews
previews        the project as it is being typed, with its unbuilt actions
chain           a call's way through the gate, as a row of stops
action_files    the files of an action; completions has the host API for its editor
form            a tool's arguments as fields; field_text has a list or a mapping as one line
request_form    the Request form as a case, and a case as that form
rule_starts     a first rule of each kind
saving          what to say of a case that is saved or labelled
columns         a value for each of very many cases
live_gateway    what is known of the running gateway
jobs            slow work, with progress and cancelling
wording         messages in the Studio's own terms
frontend/       the browser's side, which hatch_build.py bundles into static/
"""

from workbench.studio.widget import Studio

__all__ = ["Studio"]
