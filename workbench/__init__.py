"""Write, prove and run guardrails for MCP tool calls.

import workbench as wb

project = wb.Project.create("db-guard", exist_ok=True)
project.run(wb.call("restart-database", {"target": "prod"}))
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway.model.errors import Error as Error
    from gateway.model.errors import InvalidInput as InvalidInput
    from workbench.api import Project as Project
    from workbench.calls import Call as Call
    from workbench.calls import call as call
    from workbench.calls import list_tools as list_tools
    from workbench.cases import Case as Case
    from workbench.cases import Cases as Cases
    from workbench.cases import load_cases as load_cases
    from workbench.cases import scenario as scenario
    from workbench.explanation import explain as explain
    from workbench.launch.handle import Gateway as Gateway
    from workbench.launch.local_model import local_model as local_model
    from workbench.magics import load_ipython_extension as load_ipython_extension
    from workbench.project.history import Conflict as Conflict
    from workbench.result import Result as Result
    from workbench.studio import Studio as Studio

# Imported on first use, so that a script pays only for what it calls.
_HOMES = {
    "Call": "workbench.calls",
    "Case": "workbench.cases",
    "Cases": "workbench.cases",
    "Conflict": "workbench.project.history",
    "Error": "gateway.model.errors",
    "Gateway": "workbench.launch.handle",
    "InvalidInput": "gateway.model.errors",
    "Project": "workbench.api",
    "Result": "workbench.result",
    "Studio": "workbench.studio",
    "call": "workbench.calls",
    "explain": "workbench.explanation",
    "list_tools": "workbench.calls",
    "load_cases": "workbench.cases",
    "load_ipython_extension": "workbench.magics",
    "local_model": "workbench.launch.local_model",
    "scenario": "workbench.cases",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute '{name}'")
    with import_module("workbench.garbage").loading():
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
