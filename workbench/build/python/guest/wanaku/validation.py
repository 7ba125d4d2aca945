"""Checking text against the evaluator's result_schema."""

from ._host import Err, call, text


class InvalidResult(ValueError):
    """The text does not fit the schema. The message says how."""


def verify_llm_result(raw: str) -> str:
    """The text, if it fits or there is no schema."""
    try:
        return str(call("validation", "verify_llm_result", text(raw)))
    except Err as error:
        raise InvalidResult(error.value) from None
