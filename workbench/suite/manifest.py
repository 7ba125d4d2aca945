"""The identity of all that a run tested, so that a reviewer can tell whether it is what ships."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from gateway.files import portable_name
from gateway.model import jsontext
from gateway.snapshot import Evaluator
from workbench.cases.case import Case
from workbench.compiled import CompiledProject
from workbench.replies.recorder import Recorder
from workbench.replies.stand_in import is_stand_in


@dataclass(frozen=True, slots=True)
class Item:
    kind: str
    name: str
    sha256: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Run:
    project: str
    engines: str
    repeats: int
    planned: int
    started: datetime
    seconds: float
    retries: int
    recorded: int


class Tested:
    """A result that knows what it was computed from, so that it can be told whether it is out of date."""

    tested: Sequence[Item]

    @property
    def gate_sha256(self) -> str:
        return self.hash_of("gate")

    @property
    def cases_sha256(self) -> str:
        """The `fingerprint` of the cases that it was given."""
        return self.hash_of("cases")

    def hash_of(self, kind: str) -> str:
        """Of the last item of that kind, or "" if there is none."""
        return next((item.sha256 for item in reversed(self.tested) if item.kind == kind), "")


def manifest(project: CompiledProject, cases: Sequence[Case]) -> tuple[Item, ...]:
    """A file's hash is the one that `sha256sum` prints. It is taken before the run."""
    root, document = project.root, project.config.document
    items = [
        Item("gate", "the whole gate", project.gate.sha256, "as a gateway's revision and an export show it")
    ]
    config = root / Path(document.file or "").name
    is_on_disk = (
        config.is_file() and config.read_text(encoding="utf-8-sig", errors="replace") == document.text
    )
    if is_on_disk and not project.deployed:
        items.append(_file("configuration", config, root))
    items += [_file(kind, root / name, root) for kind, name in _FILES.items() if (root / name).is_file()]
    limits = project.settings.processor
    detail = (
        f"fuel {limits.fuel:,}, {limits.timeout_ms:,} ms, {limits.memory_bytes // 2**20} MiB; "
        f"prompts as {project.settings.target} builds them"
    )
    items.append(Item("limits", "in force", _hash(detail), detail))

    for evaluator in project.snapshot.evaluators:
        definition, component = evaluator.definition, evaluator.component
        engine = definition.engine.type + served_by(evaluator, project)
        items.append(Item("evaluator", evaluator.name, _hash(definition.dump()), engine))
        unbuilt = "unbuilt source, in a preview" if component.source is not None else ""
        items.append(Item("action", definition.processor.path, component.sha256, unbuilt))

    if rego := project.snapshot.rego:
        items += [
            Item("rego", name, hashlib.sha256(text).hexdigest()) for name, text in rego.contents().items()
        ]

    files = dict.fromkeys(case.file for case in cases)
    items += [_file("cases", path, root) for path in files if path and path.is_file()]
    items.append(Item("cases", f"all {len(cases):,} cases", fingerprint(cases), "names, calls and labels"))
    return tuple(dict.fromkeys(items))


def fingerprint(cases: Iterable[Case]) -> str:
    """Of their names, calls and labels, in order. Two results with the same one are of the same cases."""
    return _hash(list(map(identity, cases)))


def identity(case: Case) -> tuple[Any, ...]:
    return (
        case.name,
        case.digest,
        str(case.expect),
        case.reason_code,
        *case.details.items(),
        *(case.step_labels if case.steps else ()),
    )


def recordings_used(recorder: Recorder) -> tuple[Item, ...]:
    count, sha256 = recorder.used.count_and_hash()
    return (Item("recordings", f"the {count:,} replies used", sha256),) if count else ()


_FILES = {"settings": "workbench.toml", "catalog": "tools.json"}


def served_by(evaluator: Evaluator, project: CompiledProject) -> str:
    """What follows the type of its engine, in words."""
    if evaluator.rego:
        return ", the project's Rego"
    if (connection := evaluator.definition.connection(project.snapshot.connections)) is None:
        return ""
    if is_stand_in(connection):
        return ", the stand-in model"
    return f", {getattr(connection, 'model', 'Rego outside the project')} via '{connection.name}'"


def _file(kind: str, path: Path, root: Path) -> Item:
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Item(kind, portable_name(path, root), sha256)


def _hash(value: Any) -> str:
    return hashlib.sha256(jsontext.canonical(value)).hexdigest()
