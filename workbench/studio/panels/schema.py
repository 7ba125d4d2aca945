"""The result schema, checked against the latest replies."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from gateway.config.connections import Connection
from gateway.engines import wrapping
from gateway.engines.schema import ResultSchema
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.reasons import Reason
from gateway.model.trace import EvaluatorRecord, Trace
from workbench import yamledit
from workbench.cases import Case
from workbench.display import shorten
from workbench.studio.documents import EditedText, yaml_document
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.tracking import derived


def infer_schema(examples: list[Any]) -> dict[str, Any]:
    """A schema that all the examples fit. A key is required if each of them has it."""
    kinds = list(dict.fromkeys(map(_kind, examples)))
    schema: dict[str, Any] = {"type": kinds[0] if len(kinds) == 1 else kinds}
    if objects := [each for each in examples if isinstance(each, dict)]:
        keys = dict.fromkeys(key for each in objects for key in each)
        schema["properties"] = {
            key: infer_schema([each[key] for each in objects if key in each]) for key in keys
        }
        schema["required"] = [key for key in keys if all(key in each for each in objects)]
    if items := [item for each in examples if isinstance(each, list) for item in each]:
        schema["items"] = infer_schema(items)
    return schema


def _kind(value: Any) -> str:
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    return kinds.get(type(value), "number")


def _failure(trace: Trace) -> EvaluatorRecord | None:
    """If the model was asked, and gave no reply."""
    record, has_reply = trace.evaluator, trace.exchanges and trace.exchanges[0].reply
    is_failure = record and record.status == "error" and record.reason_code != Reason.NO_REPLY
    return record if is_failure and not has_reply else None


class _Reply(NamedTuple):
    text: str
    case: Case
    prompt: str | None
    connection: Connection | None
    source: str | None


class SchemaPanel(Panel):
    name = "schema"
    steps: ClassVar = {"remove": "Remove the schema of {name}"}

    def open(self) -> None:
        self.documents.openers["schema"] = self._schema
        self._replies: dict[tuple[str, str | None], _Reply] = {}
        """By evaluator and case. One outlives an edit of the prompt, after which no recording fits."""

    def _schema(self, name: str) -> EditedText:
        at, evaluator = self.engine_key(name, "result_schema"), self.files.evaluators[name]
        return yaml_document(
            f"{name}-schema.yaml",
            self.project.file,
            at,
            lambda: evaluator.result_schema,
            "To have no schema, press Remove.",
        )

    @view("schema")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        if (engine := evaluator.engine["type"]) != "llm":
            return {"engine": engine, "document": None}
        return {
            "engine": engine,
            "name": evaluator.name,
            "document": self.documents.view("schema", evaluator.name),
            "set": evaluator.result_schema is not None,
            "replies": sorted(self._rows(evaluator.name), key=lambda each: not each["error"]),
            "failures": self._failures(evaluator.name),
            "example": (reply := self._reply(evaluator.name, self.latest.chosen)) and self._answer(reply),
        }

    def follow(self) -> None:
        with suppress(Error, OSError):  # The views say what is wrong with the files.
            evaluators, visible = self.files.evaluators, self.latest.visible
            replies = {
                key: it for key, it in self._replies.items() if key[0] in evaluators and key[1] in visible
            }
            for name, case, trace in self._current_traces():
                if trace.exchanges and (text := trace.exchanges[0].reply):
                    it = evaluators[name]
                    judged = self.latest.results[case].result.case
                    source = trace.exchanges[0].source
                    replies[name, case] = _Reply(text, judged, it.prompt, self._connection(name), source)
                elif _failure(trace):
                    replies.pop((name, case), None)
            self._replies = replies

    def _current_traces(self) -> Iterator[tuple[str, str | None, Trace]]:
        """Each with its evaluator and its case."""
        for case in filter(self.latest.is_current, self.latest.visible):
            for call in self.latest.results[case].result.calls:
                for trace in call.result.evaluation.traces if call.result else ():
                    if trace.evaluator and (name := trace.evaluator.name) and name in self.files.evaluators:
                        yield name, case, trace

    def _connection(self, evaluator: str) -> Connection | None:
        return self.files.evaluators.definition(evaluator).connection(self.files.config.connections)

    def _reply(self, evaluator: str, case: str | None) -> _Reply | None:
        """Another model's reply, or one to another call, says nothing about this one."""
        reply, now = self._replies.get((evaluator, case)), self.latest.case(case)
        is_same_call = reply and now and reply.case.digest == now.digest
        return reply if reply and is_same_call and reply.connection == self._connection(evaluator) else None

    def _answer(self, reply: _Reply) -> str:
        """What the engine holds to the schema: without a code fence or the model's thinking."""
        return reply.text if self.files.settings.target == "wanaku" else wrapping.read(reply.text).answer

    def _rows(self, evaluator: str) -> Iterator[dict[str, Any]]:
        check = self._check(evaluator)
        for case in self.latest.visible:
            if reply := self._reply(evaluator, case):
                yield {
                    "case": case and self.workspace.redactor.text(case),
                    "reply": reply.text,
                    "scripted": reply.source == "scripted",
                    "recorded": reply.source == "recorded",
                    "earlier": reply.source != "scripted"
                    and reply.prompt != self.files.evaluators[evaluator].prompt,
                    "error": check and (error := check.error(self._answer(reply))) and shorten(error, 600),
                }

    def _failures(self, evaluator: str) -> list[dict[str, Any]]:
        """Why the model gave no reply, with the cases of each cause."""
        causes: dict[str, set[str | None]] = {}
        for name, case, trace in self._current_traces():
            if name == evaluator and (record := _failure(trace)):
                causes.setdefault(self.workspace.wording.reword(record.detail), set()).add(case)
        return [{"cause": cause, "cases": len(cases)} for cause, cases in causes.items()]

    @derived
    def _check(self, name: str) -> ResultSchema | None:
        schema = self.files.evaluators[name].result_schema
        return ResultSchema(schema) if isinstance(schema, dict) else None

    @command
    def infer(self, example: str) -> str:
        """Text for the editor, where it can be undone."""
        try:
            return yamledit.dump(infer_schema([jsontext.loads(example)]))
        except ValueError as error:
            raise Error(f"The example is not JSON: {error}") from None

    @edit_command
    def remove(self, name: str) -> None:
        self.project.evaluators[name].update(result_schema=None)
        self.documents.drop("schema", name)
