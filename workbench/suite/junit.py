"""A run as JUnit XML, which CI systems show case by case."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from workbench.display import printable
from workbench.suite.case_result import CaseResult
from workbench.suite.diff import Diff
from workbench.suite.manifest import Item, Run
from workbench.suite.tasks import TaskScores

_NOT_XML = re.compile("[\ufffe\uffff]")


def junit_xml(
    results: Iterable[CaseResult],
    run: Run,
    tested: Iterable[Item],
    tasks: TaskScores,
    diff: Diff | None,
    notes: list[str],
    run_error: str | None,
) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name=run.project, timestamp=run.started.strftime("%Y-%m-%dT%H:%M:%S"))
    properties = _add(suite, "properties")
    for item in tested:
        _add(properties, "property", name=f"{item.kind}: {item.name}", value=item.sha256)
    for heading, figure in tasks.figures.items():
        _add(properties, "property", name=f"score: {heading}", value=figure)

    opened = {change.name: change for change in diff.opened} if diff else {}
    for each in results:
        group = f"{run.project}.{each.case.file.stem}" if each.case.file else run.project
        case = _add(suite, "testcase", classname=group, name=each.name, time=f"{each.ms / 1000:.3f}")
        if each.verdict in ("failed", "error"):
            tag = "failure" if each.verdict == "failed" else "error"
            _add(case, tag, message=each.why, type=each.outcome.value).text = _text(
                repr(each) if each.case.steps else each.why
            )
        elif change := next((opened[call.name] for call in each.calls if call.name in opened), None):
            step = change.name.removeprefix(each.name).removeprefix(", ")
            _add(
                case,
                "failure",
                message=f"{step} was {change.before} in the baseline, now {change.after}".lstrip(),
                type="opened",
            )
        elif each.verdict == "unlabelled":
            _add(case, "skipped", message=f"no expectation; the outcome was {each.outcome}")

    for name in diff.untested if diff else ():
        gone = _add(suite, "testcase", classname=f"{run.project}.baseline", name=name)
        _add(
            gone,
            "failure",
            message="The baseline guarded this call, and no case makes it now.",
            type="untested",
        )
    for weakening in diff.weakened if diff else ():
        weaker = _add(suite, "testcase", classname=f"{run.project}.baseline", name=weakening.subject)
        message = f"was {weakening.before} in the baseline, now {weakening.after}"
        _add(weaker, "failure", message=message, type="weakened")
    if run_error:
        _add(_add(suite, "testcase", classname=run.project, name="the run"), "error", message=run_error)
    _add(suite, "system-out").text = _text("\n".join(notes))
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for element in (root, suite):
        element.attrib |= {name: str(len(suite.findall(path))) for name, path in counted.items()}
        element.set("time", f"{run.seconds:.3f}")
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: _text(value) for key, value in attributes.items()})


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
