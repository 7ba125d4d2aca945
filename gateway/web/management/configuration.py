"""Routes for evaluators, action policies, their revisions, and namespace bindings."""

import base64
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from gateway.config import ActionPolicy, EvaluatorDefinition
from gateway.config.section import Section
from gateway.gate import Gate
from gateway.model.errors import Error
from gateway.state import NotFound
from gateway.state.revisions import Metadata, Part, Revision
from gateway.web.management.operation import NAMESPACE_QUERY, Api, ApiRequest

api = Api()

_LONGEST_ID = 1024


class Activation(Section):
    expected_revision: NonNegativeInt | None = None
    """The change is refused unless this revision is the active one. 0 stands for none."""


class EvaluatorsUpdate(Activation):
    retired_keys = EvaluatorDefinition.retired_keys

    evaluators: list[EvaluatorDefinition]


class PolicyUpdate(Activation):
    policy: ActionPolicy


class Binding(Section):
    conversation_id: str = Field(max_length=_LONGEST_ID)


class EvaluatorRevision(BaseModel):
    revision: Metadata
    evaluators: list[EvaluatorDefinition]
    components: dict[str, str] = Field(description="The SHA-256 of each processor path.")


class PolicyRevision(BaseModel):
    revision: Metadata
    policy: ActionPolicy


def _show(revision: Revision, part: Part) -> dict[str, Any]:
    keys = ("evaluators", "components") if part == "evaluators" else ("policy",)
    return {"revision": revision.metadata.model_dump()} | {key: getattr(revision.gate, key) for key in keys}


async def _activate(
    call: ApiRequest, part: Part, new: Gate, expected: int | None, is_rollback: bool = False
) -> Any:
    revision = await call.service.active.update(part, new, expected, is_rollback=is_rollback)
    call.revision = revision.metadata.id
    return _show(revision, part)


def _find(call: ApiRequest, part: Part) -> Revision:
    """The revision that the path names, or else the active one."""
    listed = call.service.state.revisions.value.of(part)
    if call.request.path_params and not (call.name.isascii() and call.name.isdigit() and len(call.name) < 19):
        raise Error(f"invalid revision id: {call.name}")
    if found := listed.find(int(call.name)) if call.request.path_params else listed.active:
        return found
    if part == "policy":
        raise NotFound("no action policy revision found")
    raise NotFound(f"revision {call.name} not found" if call.request.path_params else "no active revision")


def _declare_revisions(root: str, part: Part, shape: type[BaseModel], audit: str, restores: str) -> None:
    @api("GET", f"{root}/revisions", data=list[Metadata])
    async def history(call: ApiRequest) -> Any:
        """The kept revisions, newest first."""
        return [
            each.metadata.model_dump() for each in reversed(call.service.state.revisions.value.of(part).all)
        ]

    @api("GET", f"{root}/revisions/{{id}}", data=shape, errors=(404,))
    @api("GET", f"{root}/revisions/active", data=shape, errors=(404,))
    async def one(call: ApiRequest) -> Any:
        """One revision."""
        return _show(_find(call, part), part)

    async def roll_back(call: ApiRequest) -> Any:
        expected = (await call.body(Activation, "activation request")).expected_revision
        revision = _find(call, part)
        call.service.state.revisions.value.of(part).expect(expected)
        return await _activate(call, part, revision.gate, expected, revision.metadata.status != "rejected")

    roll_back.__doc__ = f"Run {restores} of an earlier revision again, under a new id."
    path = f"{root}/revisions/{{id}}/activate"
    api("POST", path, body=Activation, data=shape, errors=(404, 409, 422), audit=audit)(roll_back)


@api("GET", "/gate")
async def gate_in_force(call: ApiRequest) -> Any:
    """The whole gate that this replica runs, and its hash."""
    await call.service.active.install()
    gate = call.service.active.gate
    return {"gate_sha256": gate.sha256, "gate": gate.shown()}


@api("GET", "/gate/revisions/{id}", errors=(404,))
async def gate_revision(call: ApiRequest) -> Any:
    """The whole gate that rolling back to a revision would run."""
    revision = _find(call, "evaluators")
    gate = (
        revision.gate
        if revision.gate.is_whole
        else call.service.active.gate.with_evaluators_of(revision.gate)
    )
    return {"revision": revision.metadata.model_dump(), "gate": gate.shown()}


@api("GET", "/evaluators", data=list[EvaluatorDefinition])
async def evaluators(call: ApiRequest) -> Any:
    """The evaluators in force."""
    await call.service.active.install()
    return [evaluator.definition.dump() for evaluator in call.service.snapshot.evaluators]


@api(
    "PUT",
    "/evaluators",
    body=EvaluatorsUpdate,
    data=EvaluatorRevision,
    errors=(409, 422),
    audit="evaluator.update",
)
async def update_evaluators(call: ApiRequest) -> Any:
    """Replace all evaluators, as a new revision."""
    update = await call.body(EvaluatorsUpdate, "evaluators config")
    new = Gate([definition.dump() for definition in update.evaluators])
    return await _activate(call, "evaluators", new, update.expected_revision)


@api("GET", "/evaluators/status", query=NAMESPACE_QUERY)
async def status(call: ApiRequest) -> Any:
    """Whether a namespace is governed, and how."""
    await call.service.active.install()
    return call.service.status(call.namespace)


@api("GET", "/evaluators/llm-connections", data=list[str])
async def connections(call: ApiRequest) -> Any:
    """The names of the LLM connections, and nothing else about them."""
    return sorted(call.service.snapshot.connections.llm)


_declare_revisions(
    "/evaluators", "evaluators", EvaluatorRevision, "evaluator.revision.activate", "the whole gate"
)


@api("GET", "/evaluators/components/{sha256}", data=dict[str, str], errors=(404,))
async def component(call: ApiRequest) -> Any:
    """The bytes of a component that a kept revision names, in base64 under `wasm`."""
    return {"wasm": base64.b64encode(await call.service.active.compiler.component(call.name)).decode()}


@api("GET", "/evaluators/namespaces", data=dict[str, str])
async def bindings(call: ApiRequest) -> Any:
    """The conversation that each bound namespace is judged with."""
    return call.service.state.bindings.value


_BINDING = "/evaluators/namespaces/{namespace}"


@api("PUT", _BINDING, body=Binding, errors=(409,), audit="evaluator.namespace.bind")
async def bind(call: ApiRequest) -> Any:
    """Bind a namespace to a conversation."""
    conversation_id = (await call.body(Binding, "binding")).conversation_id
    if len(call.name) > _LONGEST_ID:
        raise Error(f"invalid binding: the namespace is longer than {_LONGEST_ID} characters")
    await call.service.state.bind(call.name, conversation_id)
    return {"namespace": call.name, "conversation_id": conversation_id}


@api("DELETE", _BINDING, errors=(404,), audit="evaluator.namespace.unbind")
async def unbind(call: ApiRequest) -> Any:
    """Remove a namespace's binding."""
    await call.service.state.unbind(call.name)
    return {"unbound": call.name}


@api("GET", "/action-policies", data=PolicyRevision, errors=(404,))
async def policy(call: ApiRequest) -> Any:
    """The active action policy."""
    return _show(_find(call, "policy"), "policy")


@api(
    "PUT",
    "/action-policies",
    body=PolicyUpdate,
    data=PolicyRevision,
    errors=(409, 422),
    audit="action_policy.update",
)
async def update_policy(call: ApiRequest) -> Any:
    """Replace the action policy, as a new revision. A bare `{rules}` is taken too."""
    update = await call.body(
        PolicyUpdate, "action policy", lambda data: {"policy": data} if data.keys() == {"rules"} else data
    )
    return await _activate(call, "policy", Gate(policy=update.policy.dump()), update.expected_revision)


_declare_revisions(
    "/action-policies", "policy", PolicyRevision, "action_policy.revision.activate", "the rules"
)
