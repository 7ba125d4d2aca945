"""The sandbox in which actions run; the only importer of wasmtime.

component    An action's bytes: compiled, checked against the world, and linked.
run          One call of `evaluate` on a fresh instance. It changes nothing; its effects are in the ActionRun.
host         The functions that a guest imports.
extension    An interface of `workbench:evaluator`, the package that Wanaku lacks.
slice        A stretch of a run, after which it is paused so that others can go on.
budget       The fuel, time and memory of one run, which grow with its input.
lane         Where runs of a like length take turns. A seat in that of slow runs is a permit.
"""

from gateway.wasm.component import (
    Component,
    ComponentError,
    ComponentInfo,
    assemble,
    inspect_component,
    load_component,
)
from gateway.wasm.runner import Runner

__all__ = [
    "Component",
    "ComponentError",
    "ComponentInfo",
    "Runner",
    "assemble",
    "inspect_component",
    "load_component",
]
