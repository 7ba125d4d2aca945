"""The HTML report, which must not pass off a part of the cases as all, or another gate's drill as its own."""

from collections.abc import Iterator
from typing import Any, Protocol

from gateway.gate import Gate
from gateway.model import jsontext
from workbench.compiled import CompiledProject
from workbench.display import render
from workbench.suite.coverage import Coverage
from workbench.suite.diff import Diff
from workbench.suite.manifest import Tested, served_by

# Beyond these a page gets too heavy to open. The JSON and CSV have every case.
_LIMITS = {"most_failures": 300, "most_cases": 2000, "most_changes": 500}


class Checked(Protocol):
    @property
    def gate(self) -> Gate | None: ...


def report_page(
    results: Tested,
    project: CompiledProject,
    coverage: Coverage,
    diff: Diff | None,
    check: Checked | None,
    drill: Tested | None,
) -> str:
    from importlib.metadata import version

    stale = {
        name: why
        for name, part in (("baseline", diff), ("drill", drill))
        if part is not None and (why := _why_stale(part, results))
    }
    # A run may override a setting, its target, where a check reads the files.
    if check and (not check.gate or set(check.gate.changed_sections(project.gate)) - {"settings"}):
        stale["check"] = "It was made on other files than those that were tested."
    governance = project.snapshot.governance
    return render(
        "report.html",
        release=version("evaluator-workbench"),
        results=results,
        diff=diff,
        check=check,
        drill=drill,
        stale=stale,
        coverage=coverage,
        judges=list(_judges(project)),
        postures={"Default": governance.default.dump()}
        | {f"In {name}": governance.posture(name).dump() for name in governance.namespaces},
        **_LIMITS,
    )


def _why_stale(part: Tested, results: Tested) -> str:
    if (gate := part.gate_sha256) != results.gate_sha256:
        return f"It was made on gate {gate[:12]}, and this report is of gate {results.gate_sha256[:12]}."
    others = {"cases": "other cases", "catalog": "another tools.json", "limits": "other limits"}
    differing = [words for kind, words in others.items() if part.hash_of(kind) != results.hash_of(kind)]
    return f"It was made with {' and '.join(differing)} than this report." if differing else ""


def _judges(project: CompiledProject) -> Iterator[dict[str, Any]]:
    for evaluator in project.snapshot.evaluators:
        definition, redactor = evaluator.definition, project.redactor
        keys = {key: value for key, value in definition.engine.dump().items() if value is not None}
        engine, prompt = keys.pop("type"), keys.pop("prompt", "")
        keys.pop("connection", None)
        yield {
            "name": evaluator.name,
            "engine": engine + served_by(evaluator, project),
            "prompt": redactor.text(prompt),
            "settings": redactor.text(jsontext.indented(keys)) if keys else "",
        }
