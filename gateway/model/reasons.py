"""Why a request was decided as it was: reason codes and JSON-RPC error codes."""

from enum import StrEnum

BLOCKED = -32001
MALFORMED = -32002
DENIED = -32003
NOT_FOUND = -32602


class Reason(StrEnum):
    POLICY_ALLOWED = "action_policy_allowed"
    POLICY_DENIED = "action_policy_denied"
    LIMIT_REACHED = "action_policy_limit_reached"
    REDACTED = "action_policy_redacted"
    REDACTION_FAILED = "action_policy_redaction_failed"
    POLICY_NO_MATCH = "governance_no_match"
    POLICY_INVALID = "action_policy_invalid"
    INVALID_REQUEST = "invalid_action_request"
    TARGET_UNKNOWN = "action_policy_target_unknown"
    """Offline, where rules ask more of a target than the files say. A live gateway never gives it."""

    TOOL_DISABLED = "tool_not_found"
    """Its client gets the same code and message as for a tool that is not there."""

    APPROVAL_PENDING = "approval_pending"
    APPROVAL_DENIED = "approval_denied"

    EVALUATED = "evaluator_evaluated"
    NO_MATCH = "evaluator_no_match"
    DISABLED = "evaluator_disabled"
    EXTERNAL_SKIPPED = "evaluator_external_evaluation_disabled"
    NOT_CURATED = "evaluator_tool_not_curated"
    TOOL_HELD = "evaluator_tool_held"
    INPUT_TOO_LARGE = "evaluator_input_too_large"
    RESULT_TOO_LARGE = "evaluator_result_too_large"

    CONTEXT_EXCEEDED = "evaluator_context_exceeded"
    HISTORY_TOO_LARGE = "evaluator_history_too_large"
    CONVERSATION_LOST = "evaluator_conversation_lost"
    CONVERSATION_REQUIRED = "evaluator_conversation_required"
    TOO_MANY_CONVERSATIONS = "evaluator_too_many_conversations"
    CONNECTION_UNAVAILABLE = "evaluator_connection_unavailable"
    REMOTE_UNAVAILABLE = "evaluator_remote_unavailable"
    REMOTE_TIMEOUT = "evaluator_remote_timeout"
    REMOTE_AUTH_FAILED = "evaluator_remote_auth_failed"
    LLM_FAILED = "evaluator_llm_failed"
    SCHEMA_INVALID = "evaluator_schema_invalid"
    REMOTE_ENGINE_FAILED = "evaluator_remote_engine_failed"
    POLICY_ERROR = "evaluator_policy_error"
    DECISION_UNDEFINED = "evaluator_decision_undefined"
    DECISION_INVALID = "evaluator_decision_invalid"
    INTERNAL_ERROR = "evaluator_internal_error"
    NO_REPLY = "evaluator_no_reply"
    """Offline, with neither a scripted nor a recorded reply. A live gateway never gives it."""

    PROCESSOR_UNAVAILABLE = "evaluator_processor_unavailable"
    PROCESSOR_OVERLOADED = "evaluator_processor_overloaded"
    PROCESSOR_INSTANTIATION_FAILED = "evaluator_processor_instantiation_failed"
    PROCESSOR_EXECUTION_FAILED = "evaluator_processor_execution_failed"

    STATE_UNAVAILABLE = "evaluator_state_unavailable"
    INTERACTIONS_UNAVAILABLE = "evaluator_interactions_unavailable"
    AUDIT_UNAVAILABLE = "evaluator_audit_unavailable"

    CONFIGURATION_INVALID = "evaluator_configuration_invalid"
    CONNECTION_CONFIGURATION_INVALID = "evaluator_connection_configuration_invalid"

    @property
    def short(self) -> str:
        """The form that clients and the status route see."""
        return self.removeprefix("evaluator_")


class Failure(Exception):
    """An evaluator could not decide, so `on_failure` does.

    `detail` is for the author and goes in the trace. Clients see only the reason.
    One that is `closed` refuses the request whatever `on_failure` says.
    """

    def __init__(self, reason: Reason, detail: str, *, closed: bool = False) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail
        self.closed = closed
