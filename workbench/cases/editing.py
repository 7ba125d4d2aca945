"""Changing the cases of a file, and as little else of it as can be."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.config.yamltext import read_yaml
from gateway.files import in_style_of, shown_path
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import leaves
from workbench import yamledit
from workbench.cases import files, json_edits, tables
from workbench.cases.fields import HALF_CHARACTER

Edit = Callable[[list[Any]], object]
"""Alters a file's list of cases in place."""


def edited_content(path: Path, content: bytes, edit: Edit) -> bytes:
    kind, file, text = files.writable_format(path), shown_path(path), files.text_of(path, content)
    if kind == "csv":
        text = tables.Table(text, file).edited(edit)
        text = text if content else tables.for_excel(text)
    else:
        text = _edited_lines(text, edit) if kind == "jsonl" else _edited(text, file, kind, edit)
    return in_style_of(content, text).encode(errors="backslashreplace")


def _edited(text: str, file: str, kind: str, edit: Edit) -> str:
    data = read_yaml(text, file).data if kind == "yaml" else jsontext.loads(text.strip() or "[]")
    items, at = files.listed(jsontext.loads(jsontext.dumps(data)), file)
    edit(items)
    if kind == "yaml" and any(HALF_CHARACTER.search(it) for _, it in leaves(items) if isinstance(it, str)):
        raise Error(
            f"Nothing was written to {file}: a text holds half of a character, which YAML cannot. "
            'Save the case as JSON Lines, with file="cases.jsonl".'
        )
    if at:
        data = data | {"cases": items}
    elif at is None and len(items) == 1:
        [data] = items
    else:
        data = items
    return yamledit.rewrite(text, data) if kind == "yaml" else json_edits.rewrite(text, data)


def _edited_lines(text: str, edit: Edit) -> str:
    """Lines that did not change stay as they were written."""
    lines = text.removesuffix("\n").split("\n") if text else []
    read = [jsontext.loads(line) if line.strip() else None for line in lines]
    items = [item for item in read if item is not None]
    edit(items)
    remaining, kept = {id(item): item for item in items}, []
    for line, item in zip(lines, read, strict=True):
        if item is None:
            kept.append(line)
        elif remaining.pop(id(item), None) is item:
            is_same = (encoded := jsontext.encode(item)) == jsontext.encode(jsontext.loads(line))
            kept.append(line if is_same else encoded.decode())
    kept += [jsontext.encode(item).decode() for item in remaining.values()]
    return "".join(f"{line}\n" for line in kept)
