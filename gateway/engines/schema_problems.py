"""Checking the evaluators' result schemas, which needs no sandbox."""

from collections.abc import Iterator, Sequence

from gateway.config import EvaluatorDefinition
from gateway.config.section import Mistake
from gateway.engines.schema import ResultSchema


def schema_problems(definitions: Sequence[EvaluatorDefinition]) -> Iterator[Mistake]:
    for position, definition in enumerate(definitions):
        try:
            ResultSchema(getattr(definition.engine, "result_schema", None) or {})
        except ValueError as error:
            cause = f"result schema compilation failed. It is not a JSON Schema: {error}"
            message = f"evaluator '{definition.name}': {cause}"
            yield (position, "engine", "result_schema"), message
