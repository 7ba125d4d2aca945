"""The host API, as the Action editor offers it."""

from functools import cache
from typing import Any

from workbench.build import LANGUAGES, host_api


@cache
def all_completions() -> dict[str, Any]:
    return {language: _completions(language) for language in LANGUAGES}


def _completions(language: str) -> dict[str, Any]:
    """A function brings its `imports` line along, unless the source matches `imported`."""
    functions = []
    for each in host_api.functions(language):
        label, name = each.name, each.interface
        if language == "rust":
            label, line, imported = (
                f"{name}::{label}",
                f"use wanaku::{name};",
                rf"use wanaku::[^;]*\b{name}\b",
            )
        elif language == "python":
            label, line = f"{name}.{label}", f"from wanaku import {name}"
            imported = rf"from wanaku import[^\n]*\b{name}\b"
        else:
            line, imported = f'import {{ {label} }} from "{each.module}";', rf"import\s*\{{[^}}]*\b{label}\b"
        detail = each.signature.removeprefix(each.name)
        about = {"label": label, "detail": detail, "info": f"{name}: {each.doc}"}
        functions.append(about | {"imports": line, "imported": imported})
    fields = [
        {"label": each.name, "detail": each.type, "info": each.doc}
        for each in host_api.fields(language)
        if each.record == "EvaluationContext"
    ]
    return {"functions": functions, "fields": fields}
