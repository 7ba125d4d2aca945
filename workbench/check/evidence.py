"""What the cases show, and whether they are calls that could really be made."""

from collections.abc import Iterator

from gateway.engines.schema import ResultSchema
from gateway.model import jsontext
from gateway.model.request import CONVERSATION_ARGUMENT
from gateway.tool_typos import did_you_mean, near_miss
from workbench.cases import Case
from workbench.check.context import CheckContext
from workbench.check.findings import Finding, some
from workbench.display import shorten


def misspelt_tools(context: CheckContext) -> Iterator[Finding]:
    """A gate refuses a tool that does not exist, so such a case passes and proves nothing."""
    by_tool: dict[tuple[str, str], list[Case]] = {}
    for case in context.cases:
        name = case.request.target
        if case.request.method == "tools/call" and name and name not in context.tool_names.names:
            by_tool.setdefault((case.request.namespace, name), []).append(case)
    catalog = context.project.catalog
    for (namespace, name), cases in by_tool.items():
        known = [tool.name for tool in catalog.entries("tool", namespace)]
        is_held = any(tool.name == name for tool in catalog.withheld)
        if catalog.lists_every_tool(namespace) and not is_held and (meant := near_miss(name, known)):
            yield context.in_case(
                cases[0],
                "warning",
                "misspelt-case",
                f"tools.json has no tool {some([name])}, so the gate is not tested "
                f"on a real call by {some(case.name for case in cases)}.",
                did_you_mean(meant[0]),
            )


def arguments(context: CheckContext) -> Iterator[Finding]:
    by_tool: dict[tuple[str, str], list[Case]] = {}
    for case in context.cases:
        # Cases that expect `closed`, `stopped` or `malformed` are wrong on purpose.
        if case.request.method == "tools/call" and case.expect not in ("closed", "stopped", "malformed"):
            by_tool.setdefault((case.request.namespace, case.subject), []).append(case)
    catalog = context.project.catalog
    for (namespace, name), cases in by_tool.items():
        tool = catalog.find("tool", namespace, name) or catalog.find_tool(name)
        if not tool or not isinstance(written := tool.definition.get("inputSchema"), dict):
            continue
        try:
            schema = ResultSchema(written)
        except ValueError as error:
            message = (
                f"The `inputSchema` of `{name}` cannot be used, so its cases are unchecked: {shorten(error)}."
            )
            yield context.in_case(cases[0], "note", "case-arguments", message, "Correct it in tools.json.")
            continue
        misfits = [(case, why) for case in cases if (why := schema.error(_forwarded(case)))]
        if misfits:
            first, why = misfits[0]
            yield context.in_case(
                first,
                "warning",
                "case-arguments",
                f"The arguments of {some(case.name for case, _ in misfits)} miss "
                f"the `inputSchema` of `{name}`: "
                f"{shorten(first.knowing(context.project.redactor).text(why), 200)}.",
                "Correct them, or the gate is being tested on a call that the tool would not take.",
            )


def _forwarded(case: Case) -> str:
    return jsontext.dumps({k: v for k, v in case.request.arguments.items() if k != CONVERSATION_ARGUMENT})


def fuel(context: CheckContext) -> Iterator[Finding]:
    for name, (share, case) in context.most_fuel.items():
        if share > 0.5:
            yield context.in_case(
                case,
                "error" if share >= 1 and case.wanted not in ("failed", "closed") else "warning",
                "fuel",
                f"The action of `{name}` uses {share:.0%} of its fuel on `{case.name}`. "
                "A request that takes it past the limit fails.",
                "Do less work, or raise `limits.fuel` in workbench.toml.",
            )
