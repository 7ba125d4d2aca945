"""The JSON Schema of `wanaku.yaml`, for editors. `python -m gateway.config.schema` writes it anew."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from gateway.config.file import WanakuFile

SCHEMA = Path(__file__).with_name("wanaku.schema.json")


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    schema = WanakuFile.model_json_schema(schema_generator=_ForEditors)
    return (
        json.dumps({"$schema": _ForEditors.schema_dialect, **schema, "title": "wanaku.yaml"}, indent=1) + "\n"
    )


if __name__ == "__main__":
    SCHEMA.write_text(json_schema(), "utf-8")
