"""Which evaluators may have a say in a sample call."""

from msgspec import structs

from gateway.model.request import TARGET_TYPES, Request
from gateway.pipeline.targets import reached
from gateway.snapshot import Evaluator
from workbench.callers import with_roles
from workbench.calls import Call
from workbench.compiled import CompiledProject


def evaluators_of(project: CompiledProject, call: Call) -> list[Evaluator]:
    """All that may judge it, in order: its curators, its own chain, and its result's."""
    snapshot, request = project.snapshot, call.request
    if request.caller.name:
        request = structs.replace(request, caller=with_roles(request.caller, project.settings))
    entry, aliases = (
        reached(request, snapshot, project.catalog) if request.method in TARGET_TYPES else (None, ())
    )
    stages = [] if call.stage else [request]
    if stages and request.method == "tools/call":
        stages.insert(0, Request("tools/list", {}, request.namespace, caller=request.caller))
    if call.result:
        stages.append(structs.replace(request, output=call.result))
    return [each for stage in stages for each in snapshot.chain_for(stage, [entry] if entry else aliases)]
