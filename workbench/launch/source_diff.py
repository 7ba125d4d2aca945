"""How two gates differ, in the texts that their author wrote."""

from collections.abc import Callable, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Any

from gateway.config.tools_file import read_pins
from gateway.gate import Gate
from gateway.model import jsontext
from gateway.model.definitions import visible
from gateway.model.errors import Error
from gateway.model.jsonvalue import members
from gateway.redaction import Redactor
from gateway.rego import Rego, read_rego
from workbench import yamledit
from workbench.build.hashing import file_hash
from workbench.client import Client
from workbench.launch.kept_sources import kept_source, texts_of
from workbench.project.files import ProjectFiles

Texts = dict[str, str]
"""By a title, such as `safety-gate: prompt`."""
Sources = dict[str, tuple[str | None, Texts | None]]
"""By evaluator: its component's hash if it is built, and its action's files if they can be had."""


def source_diff(api: Client, project: ProjectFiles, revision: int | None) -> str:
    """From the gate that runs to that revision, or to the files."""
    old, old_sources = _stored(api, project.root, "gate")
    if revision is None:
        name, (new, new_sources) = "the files", _written(project)
    else:
        name = f"revision {revision}"
        new, new_sources = _stored(api, project.root, f"gate/revisions/{revision}")
    for evaluator in old_sources | new_sources:
        _add_actions(evaluator, (old, old_sources), (new, new_sources))
    redactor, lines = _redactor(project), list[str]()
    for title in dict.fromkeys([*old, *new]):
        before, after = _lines(old.get(title), new.get(title))
        lines += unified_diff(before, after, f"{title} (running)", f"{title} ({name})", lineterm="")
    # A secret may span lines, so it is looked for in each whole text, and then blanked line by line.
    found = (
        text[start:end] for text in (*old.values(), *new.values()) for start, end in redactor.spans(text)
    )
    redactor = redactor.learning(line for secret in found for line in secret.splitlines())
    return "\n".join(line[0] + visible(redactor.text(line[1:]).expandtabs(4)) for line in lines)


def _lines(*texts: str | None) -> list[list[str]]:
    """A final line break shows only if nothing else differs."""
    whole = [[] if text is None else text.split("\n") for text in texts]
    trimmed = [lines[:-1] if lines[-1:] == [""] else lines for lines in whole]
    return whole if trimmed[0] == trimmed[1] else trimmed


def _redactor(project: ProjectFiles) -> Redactor:
    try:
        return Redactor.for_config(project.config)
    except Error:  # Broken files are a reason to look for a revision to go back to.
        return Redactor()


def _stored(api: Client, root: Path, route: str) -> tuple[Texts, Sources]:
    gate = Gate(**api.request("GET", route)["gate"])
    hashes = (gate.components.get(path) for path in gate.paths)
    sources = {
        each["name"]: (sha256, kept_source(root, sha256) if sha256 else None)
        for each, sha256 in zip(gate.evaluators, hashes, strict=True)
    }
    return dict(_texts(gate, api.component)), sources


def _written(project: ProjectFiles) -> tuple[Texts, Sources]:
    config = project.config
    rego, pins = read_rego(project.root, config), read_pins(project.root, config)
    sources: Sources = {}
    for each in config.evaluators or ():
        action = project.actions.at(each.processor.path)
        sha256 = None if action.stale else file_hash(action.component)
        texts = texts_of(source) if (source := action.source) else kept_source(project.root, sha256 or "")
        sources[each.name] = sha256, texts
    packed = {each.sha256: each.packed for each in (rego, pins) if each}
    return dict(_texts(Gate.of(config, project.settings, {}, rego, pins), packed.__getitem__)), sources


def _texts(gate: Gate, kept: Callable[[str], bytes]) -> Iterator[tuple[str, str]]:
    yield "the order of the evaluators", "\n".join(each["name"] for each in gate.evaluators)
    for evaluator in gate.evaluators:
        name, engine = evaluator["name"], dict(members(evaluator, "engine"))
        if isinstance(prompt := engine.pop("prompt", None), str):
            yield f"{name}: prompt", prompt
        if (schema := engine.pop("result_schema", None)) is not None:
            yield f"{name}: schema", _yaml(schema)
        yield f"{name}: settings", _yaml(evaluator | {"engine": engine})
    shown = gate.shown()
    for title, part in (
        ("rules", members(gate.policy).get("rules")),
        ("posture", gate.governance),
        ("connections", shown["connections"]),
        ("workbench.toml", gate.settings),
    ):
        if part:
            yield title, _yaml(part)
    if gate.rego:
        rego = Rego.unpack(kept(gate.rego))
        yield from rego.files.items()
        yield "the connections that the Rego answers", "\n".join(rego.connections)
    if gate.pins:
        yield "pin_tools", "true"
        for place, definition in jsontext.loads(kept(gate.pins)):
            yield f"pinned tool {'/'.join(filter(None, place))}", jsontext.indented(definition)


def _add_actions(evaluator: str, *sides: tuple[Texts, Sources]) -> None:
    """Its source if each side has that, and else its hash, so that no change goes unseen."""
    having = [(texts, *sources[evaluator]) for texts, sources in sides if evaluator in sources]
    hashes, files = [sha256 for _, sha256, _ in having], [its for _, _, its in having]
    if len(having) > 1 and hashes[0] and hashes[0] == hashes[1]:
        return
    is_told = None not in files and (len(having) == 1 or files[0] != files[1])
    for texts, sha256, its in having:
        if its and is_told:
            texts |= {f"{evaluator}: action, {name}": text for name, text in its.items()}
        else:
            note = " (its source is not kept here)" if its is None else ""
            texts[f"{evaluator}: action"] = f"component {sha256 or 'not built yet'}{note}"


def _yaml(value: Any) -> str:
    # Through JSON's text, so that both sides have numbers of one type.
    return yamledit.dump(jsontext.loads(jsontext.encode(value))).removesuffix("\n")
