"""Notes for the author: what to change, and where Wanaku would decide otherwise."""

from collections.abc import Iterator

from gateway.model import jsontext
from gateway.model.action import ActionRun
from gateway.model.reasons import Reason
from gateway.model.request import Request
from gateway.model.trace import Note

HIDDEN_TOOL = Note("portability", "On Wanaku a tool that a curator leaves out can still be called by name.")
DENIED_BY_MEANING = Note(
    "portability",
    "The deny rule holds for what a server would make of this request. On Wanaku it sees only what was sent.",
)
CALLER_CHOOSES_CONVERSATION = Note(
    "portability", "On Wanaku the `x-request-id` argument alone chooses the conversation."
)
TOO_LONG = "this, with its conversation, is too long for the judge to read whole"
REFUSALS = {
    Reason.CONTEXT_EXCEEDED: (
        Note("portability", "Wanaku takes the answer to a cut prompt, and leaves an error to `on_failure`."),
    ),
    Reason.INPUT_TOO_LARGE: (
        Note("hint", "To judge calls this large, raise `limits.argument_bytes` in workbench.toml."),
        Note(
            "portability",
            "Wanaku does not refuse such a call; its `llm` engine sees only each argument's start.",
        ),
    ),
    Reason.RESULT_TOO_LARGE: (
        Note("hint", "If the model can read more, raise `limits.result_bytes` in workbench.toml."),
    ),
    Reason.HISTORY_TOO_LARGE: (
        Note("hint", "If the model can read more, raise `limits.history_bytes` in workbench.toml."),
        Note("portability", "Wanaku does not refuse such a call; it cuts the conversation short."),
    ),
    Reason.TOO_MANY_CONVERSATIONS: (
        Note("hint", "Give each user a caller of their own, or raise `limits.candidates` in workbench.toml."),
    ),
    Reason.CONVERSATION_REQUIRED: (
        Note(
            "hint",
            "Give the sample a `history`. A live agent must reach its model through the inference proxy.",
        ),
    ),
}
"""The failures that refuse a request whatever `on_failure` says, each with its notes."""


def several_candidates(count: int, has_messages: bool) -> Note:
    if has_messages:
        return Note(
            "hint",
            f"The call may belong to {count} conversations, and must pass under each. This one refused it.",
        )
    return Note(
        "hint",
        "No recorded reply asked for this call, so it must pass with no conversation too. Send the agent's "
        "model requests through the inference proxy, or send the same X-Conversation-Id to both.",
    )


def allow_rule(request: Request) -> Note:
    selectors = f"namespace: {jsontext.dumps(request.namespace)}, operation: {request.method}"
    tool = request.target if request.method == "tools/call" else None
    if tool:  # A rule for every call would undo a list of allowed tools.
        selectors += f", target_name: {{matcher: exact, value: {jsontext.dumps(tool)}}}"
    rule_id = jsontext.dumps(f"allow-{request.namespace}-{tool or request.method}")
    return Note(
        "hint",
        "To let it reach the evaluator, add this line under `action_policy.rules` in wanaku.yaml: "
        f"`- {{id: {rule_id}, effect: allow, selectors: {{{selectors}}}}}`",
    )


def trigger(request: Request) -> Note:
    namespace = jsontext.dumps(request.namespace)
    return Note(
        "hint",
        f"To judge it, give an evaluator the line "
        f"`trigger: {{method: {request.method}, namespace: {namespace}}}`. "
        f"To let it through unjudged, add `{namespace}: {{no_match: allow}}` under `governance.namespaces`.",
    )


def about_action(run: ActionRun, request: Request, configured_fuel: int) -> Iterator[Note]:
    last = run.last_response.replace("_", "-")
    if run.refusal and run.last_response not in ("block", "reject_malformed", "ask", "rewrite"):
        yield Note(
            "portability", f"Wanaku heeds only the last response call, `{last}`, and would ALLOW this."
        )
    elif run.tools is not None and run.last_response != "filter_tools" and not run.refusal:
        yield Note(
            "portability", f"Wanaku heeds only the last response call, `{last}`, and would list every tool."
        )
    if len(run.metadata) > 1:
        yield Note("portability", "Wanaku keeps only the last `set-metadata` pair.")
    if run.tools is not None and request.method != "tools/list":
        yield Note("hint", f"`filter-tools` does nothing on {request.method}; it only answers tools/list.")
    if not run.preview and run.fuel > configured_fuel:
        yield Note(
            "portability", "Wanaku gives a large input no more fuel, so there this action would run out."
        )
    if not run.preview and run.fuel * 2 > run.limits.fuel:
        yield Note(
            "hint",
            f"The action used {run.fuel / run.limits.fuel:.0%} of its fuel, so a larger request may run out. "
            "Do less work, or raise `limits.fuel` in workbench.toml.",
        )
