"""Running a project as a gateway, from a notebook or the command line.

In the notebook's process:
  launcher    `serve`: one gateway for each project
  handle      the Gateway that it returns
  traffic     live calls, as results
  process     starting and stopping the child, and finding the last one
  hold        keeping the Studio's edits from a gateway until they are deployed
  hub         addresses behind JupyterHub or Binder
In the gateway's process:
  options     all that it is told
  child       its entry point when a notebook launches it
  runtime     from options to a listening gateway, for the command line too
  attach      servers named by flags or arguments
  edits       rebuilding and reloading, and how the files differ from what runs
  tap         traces for the notebook

The names below are imported on first use, since the gateway's process must start light.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.launch.handle import Gateway as Gateway
    from workbench.launch.launcher import running as running
    from workbench.launch.launcher import serve as serve

_HOMES = {"Gateway": "handle", "running": "launcher", "serve": "launcher"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
