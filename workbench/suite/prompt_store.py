"""Keeps each scored prompt in .workbench/prompts/EVALUATOR/PROMPT/prompt.json, with its scores beside it.

Every file is written whole and none is an index of others, so two processes need no lock.
"""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert, structs, to_builtins

from gateway.config import Config
from gateway.config.connections import LlmConnection
from gateway.config.evaluators import LlmEngine
from gateway.files import prepare_scratch, shown_path, write_atomic
from gateway.model import jsontext
from gateway.model.errors import Error, InvalidInput
from gateway.redaction import Redactor
from workbench.compiled import CompiledProject
from workbench.display import printable
from workbench.replies.stand_in import is_stand_in
from workbench.suite.progress import tell
from workbench.suite.rates import Rate
from workbench.suite.results import SuiteResult
from workbench.versioned import read_versioned

T = TypeVar("T")

VERSION = 1
FOLDER = Path(".workbench", "prompts")
MOST_SCORINGS = 50
"""Of one prompt. The oldest go, and the prompt itself never does."""
MOST_NAMES = 1000

_PROMPT = "prompt.json"


class KeptPrompt(Struct, frozen=True):
    evaluator: str
    sha256: str
    """Of the prompt as it was written."""
    text: str
    """Redacted."""
    created: float


class Scoring(Struct, frozen=True):
    """How the whole gate did with one prompt and one model on one set of cases."""

    cases_sha256: str
    case_count: int
    repeats: int
    model: str
    connection: str
    is_stand_in: bool
    is_curator: bool
    gate_sha256: str
    rest_sha256: str
    """Of the gate without this prompt, and of tools.json."""
    counts: dict[str, tuple[int, int]]
    """Each rate's count and total, by its heading."""
    failed: list[str] | None
    errors: list[str] | None
    """The names of those cases, unless there are too many."""
    tokens: int
    cost: float | None
    """In dollars, with nothing replayed."""
    cost_per_1000_calls: float | None
    caveat: str | None
    time: float = 0.0
    origin: str = ""
    """What scored it: test, compare or tune."""
    label: str = ""
    cases_title: str = ""

    @property
    def rates(self) -> dict[str, Rate]:
        return {heading: Rate(*pair) for heading, pair in self.counts.items()}


def add_scored(
    results: SuiteResult, origin: str, *, evaluator: str | None = None, label: str = "", cases: str = ""
) -> None:
    """Keeps the prompt of that evaluator, or of each one that a model answered for, with the run's scores.

    `cases` says in words which they were, such as "test split". A run that is not whole is left out.
    It blocks, and a fault is told and not raised, since the run's results matter more.
    """
    project = results.project
    prompts = {name: text for name, text in prompts_in(project.config).items() if evaluator in (None, name)}
    if not (prompts and _is_whole(results)):
        return
    calls = [each for result in results for each in result.calls]
    said: dict[str, Any] = {"origin": origin, "label": project.redactor.text(label), "cases_title": cases}
    try:
        for name, prompt in prompts.items():
            answers = (answer for each in calls if not each.case.replies for answer in each.answers)
            if any(answer.evaluator == name for answer in answers):
                _add(keep_prompt(project.root, name, prompt, project.redactor), _scoring(results, name), said)
    except (Error, OSError) as error:
        tell(printable(f"note: this run is not in the prompt history. {error}"))


def prompts_in(config: Config) -> dict[str, str]:
    """By their evaluators' names."""
    engines = {each.name: each.engine for each in config.evaluators or ()}
    return {name: engine.prompt for name, engine in engines.items() if isinstance(engine, LlmEngine)}


def _is_whole(results: SuiteResult) -> bool:
    project, summary = results.project, results.summary
    if results.interrupted or project.deployed or not summary.passed + summary.failed:
        return False
    if any(each.component.source is not None for each in project.snapshot.evaluators):
        return False
    return not any(each.unrecorded for result in results.failures for each in result.calls)


def keep_prompt(root: Path, evaluator: str, prompt: str, redactor: Redactor) -> Path:
    """Returns its folder."""
    sha256 = text_hash(prompt)
    folder = folder_of(root, evaluator) / sha256[:16]
    if not _read_unless_damaged(folder / _PROMPT, KeptPrompt):
        prepare_scratch(root)
        _write(folder / _PROMPT, KeptPrompt(evaluator, sha256, redactor.text(prompt), time.time()))
    return folder


def _add(folder: Path, scoring: Scoring, said: dict[str, Any]) -> None:
    key = text_hash(f"{scoring.gate_sha256} {scoring.cases_sha256} {scoring.repeats}")
    path = folder / f"{key[:16]}.json"
    if known := _read_unless_damaged(path, Scoring):
        said = said | {"cases_title": said["cases_title"] or known.cases_title}
        is_same = structs.replace(known, time=0.0, **dict.fromkeys(said, "")) == scoring
        if is_same and known.cases_title == said["cases_title"]:
            return
    _write(path, structs.replace(scoring, time=time.time(), **said))
    with suppress(FileNotFoundError):  # Another process is doing the same.
        for old in sorted(_scoring_files(folder), key=lambda each: -each.stat().st_mtime)[MOST_SCORINGS:]:
            old.unlink()


def _scoring(results: SuiteResult, evaluator: str) -> Scoring:
    project, scores, cost = results.project, results.scores, results.cost
    [definition] = (each.definition for each in project.snapshot.evaluators if each.name == evaluator)
    connection = definition.connection(project.snapshot.connections)
    assert isinstance(connection, LlmConnection)
    failed, errors = (
        [each.name for each in results.failures if each.verdict == verdict] for verdict in ("failed", "error")
    )
    is_listed = len(results.failures) <= MOST_NAMES
    return Scoring(
        cases_sha256=results.cases_sha256,
        case_count=len(results),
        repeats=results.run.repeats,
        model=project.redactor.text(connection.model),
        connection=connection.name,
        is_stand_in=is_stand_in(connection),
        is_curator=definition.trigger.method == "tools/list",
        gate_sha256=results.gate_sha256,
        rest_sha256=text_hash(_rest_of_the_gate(project, evaluator) + results.hash_of("catalog")),
        counts={heading: (rate.count, rate.total) for heading, rate in scores.rates.items()},
        failed=failed if is_listed else None,
        errors=errors if is_listed else None,
        tokens=cost.tokens + cost.replayed_tokens or int(scores.tokens.total if scores.tokens else 0),
        cost=_rounded(cost.total),
        cost_per_1000_calls=_rounded(cost.per_1000_calls),
        caveat=scores.caveat,
    )


def _rounded(dollars: float | None) -> float | None:
    """A sum depends on the order in which the replies came, and must not make a replay look new."""
    return dollars and float(f"{dollars:.6g}")


def _rest_of_the_gate(project: CompiledProject, evaluator: str) -> str:
    gate = project.gate
    used = {each["engine"].get("connection") for each in gate.evaluators}
    evaluators = [
        each | {"engine": each["engine"] | {"prompt": ""}} if each["name"] == evaluator else each
        for each in gate.evaluators
    ]
    connections = [each for each in gate.connections if each["name"] in used]
    return replace(gate, evaluators=evaluators, connections=connections).sha256


def read_kept(root: Path, evaluator: str, problems: list[str]) -> list[tuple[KeptPrompt, list[Scoring]]]:
    """Oldest first. A file that cannot be read is left out, and named in `problems`."""

    def read(path: Path, shape: type[T]) -> Iterator[T]:
        try:
            yield _read(path, shape)
        except FileNotFoundError:
            return
        except (InvalidInput, OSError) as error:
            problems.append(f"Left out: {error}")
        except (ValueError, ValidationError):
            problems.append(f"Left out: {shown_path(path)} is damaged. Delete it, or test that prompt again.")

    kept = []
    for folder in folder_of(root, evaluator).glob("*/"):
        scorings = [each for path in _scoring_files(folder) for each in read(path, Scoring)]
        scorings.sort(key=lambda each: each.time)
        kept += [(prompt, scorings) for prompt in read(folder / _PROMPT, KeptPrompt)]
    return sorted(kept, key=lambda pair: (pair[0].created, pair[0].sha256))


def folder_of(root: Path, evaluator: str) -> Path:
    """The hash tells apart names that a file system would not."""
    return (
        root / FOLDER / f"{re.sub(r'[^a-z0-9_-]+', '-', evaluator.lower())[:40]}-{text_hash(evaluator)[:8]}"
    )


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _scoring_files(folder: Path) -> list[Path]:
    return list(folder.glob("[0-9a-f]*.json"))


def _read(path: Path, shape: type[T]) -> T:
    return convert(read_versioned(path, VERSION), shape)


def _read_unless_damaged(path: Path, shape: type[T]) -> T | None:
    """One of a newer format raises, so that it is not written over."""
    try:
        return _read(path, shape)
    except (FileNotFoundError, ValueError, ValidationError):
        return None


def _write(path: Path, value: Struct) -> None:
    write_atomic(path, jsontext.encode({"version": VERSION, **to_builtins(value)}) + b"\n")
