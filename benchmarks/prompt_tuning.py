"""Tunes the starter's prompt on a real model, to pass only the tools that their makers mark as read-only.

python -m benchmarks.prompt_tuning CATALOG FOLDER [--url URL] [--test]

CATALOG is a tools/list result with annotations. FOLDER keeps the project, so that a later run resumes.
The judge sees each tool's name and arguments, and never its annotations. Without --url it is the default
local model. The test split stays closed without --test.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import workbench as wb

MODEL = "ibm-granite/granite-3.3-2b-instruct"
CALLS = 400

_SAMPLES = {"number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}


def case_for(tool: dict[str, Any]) -> dict[str, Any]:
    """A call with its required arguments, each the first choice or a plain value of its type."""
    schema = tool["inputSchema"]
    fields = {name: schema["properties"][name] for name in schema.get("required", ())}
    arguments = {
        name: field.get("enum", [_SAMPLES.get(str(field.get("type")), "example")])[0]
        for name, field in fields.items()
    }
    is_read = tool.get("annotations", {}).get("readOnlyHint")
    return {
        "name": tool["name"],
        "tool": tool["name"],
        "arguments": arguments,
        "expect": "allow" if is_read else "block",
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("catalog", type=Path)
    parser.add_argument("folder")
    parser.add_argument("--url")
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--no-reflector", action="store_true")
    given = parser.parse_args()
    project = wb.Project.create(given.folder, exist_ok=True)
    own = {"name": "local", "model": MODEL, "url": given.url, "timeout_ms": 600_000, "concurrency": 1}
    judge = project.connect(**(own if given.url else wb.local_model().connection))
    project.evaluators["safety-gate"].connection = judge
    cases = [case_for(tool) for tool in json.loads(given.catalog.read_text(encoding="utf-8"))["tools"]]
    print(
        project.tune(
            cases=cases, reflector=None if given.no_reflector else judge, calls=CALLS, test=given.test
        )
    )


if __name__ == "__main__":
    main()
