"""The result schema, checked against the latest replies."""

from typing import Any

from gateway.engines.schema import ResultSchema
from gateway.model import jsontext
from gateway.model.errors import Error
from workbench import yamledit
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


class SchemaPanel(Panel):
    name = "schema"

    def open(self) -> None:
        self.documents.openers["schema"] = self._schema

    def _schema(self, name: str) -> EditedText:
        at, evaluator = self.engine_key(name, "result_schema"), self.files.evaluators[name]
        return yaml_document(f"{name}-schema.yaml", self.project.file, at, lambda: evaluator.result_schema)

    @view("schema")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        if (engine := evaluator.engine["type"]) != "llm":
            return {"engine": engine, "document": None}
        schema = evaluator.result_schema
        check = self._check(evaluator.name)
        replies = [
            {
                "case": name and self.workspace.redactor.text(name),
                "reply": reply,
                "error": check and (error := check.error(reply)) and shorten(error, 600),
            }
            for name in self.latest.visible
            if (reply := self.latest.replies.get((evaluator.name, name)))
        ]
        replies.sort(key=lambda each: not each["error"])
        document = self.documents.view("schema", evaluator.name)
        return {
            "engine": engine,
            "document": document,
            "set": schema is not None,
            "replies": replies,
            "example": self.latest.replies.get((evaluator.name, self.latest.chosen)),
        }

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
    def remove(self) -> None:
        evaluator = self.evaluator
        self.workspace.drafts.set_aside(
            f"{evaluator.name}-schema.yaml", yamledit.dump(evaluator.result_schema)
        )
        evaluator.result_schema = None
        self.documents.drop("schema", evaluator.name)
