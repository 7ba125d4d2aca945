"""Prints the JSON Schema of `wanaku.yaml`, which is published as gateway/config/wanaku.schema.json."""

import json

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema


class ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False


if __name__ == "__main__":
    # Only here, and before the models exist: reading their source would slow every start.
    BaseModel.model_config["use_attribute_docstrings"] = True
    from gateway.config.file import WanakuFile

    schema = WanakuFile.model_json_schema(schema_generator=ForEditors)
    print(json.dumps({"$schema": ForEditors.schema_dialect, **schema, "title": "wanaku.yaml"}, indent=1))
