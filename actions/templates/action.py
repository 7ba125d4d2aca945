import json

from wanaku import EvaluationContext, response, validation


def evaluate(ctx: EvaluationContext) -> None:
    try:
        verdict = json.loads(validation.verify_llm_result(ctx.llm_result))
    except ValueError as error:
        response.reject_malformed(f"The verdict cannot be read: {error}")
        return
    reason = verdict.get("reason") if isinstance(verdict, dict) else None
    if not isinstance(reason, str):
        reason = "no reason given"

    # Name what may pass. Anything unforeseen is refused.
    match verdict:
        case {"level": "green"}:
            response.pass_()
        case {"level": "yellow"}:
            response.warn(reason)
        case {"level": "red"}:
            response.block(f"Blocked: {reason}")
        case _:
            response.reject_malformed("The verdict has no level of green, yellow or red")
