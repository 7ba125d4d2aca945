"""What the reader of some cases should know of how they were read."""

from collections.abc import Iterable, Iterator
from functools import cache

from gateway.model.catalog import Catalog
from gateway.model.jsonvalue import members
from workbench.cases.case import Case
from workbench.cases.files import is_table


def warnings_of(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(warning for case in cases for warning in case.warnings))


def miscased_arguments(cases: Iterable[Case], catalog: Catalog) -> Iterator[str]:
    """A spreadsheet program capitalises headings by itself, and the case then tests another argument."""
    is_in_table = cache(is_table)
    given = {
        (case.subject, name) for case in cases if is_in_table(case.file) for name in case.request.arguments
    }
    for subject, name in sorted(given):
        tool = catalog.find_tool(subject)
        known = members(tool.definition, "inputSchema", "properties") if tool else {}
        if name not in known and (meant := [each for each in known if each.lower() == name.lower()]):
            yield f"A table gives {subject} the argument '{name}', but the tool spells it '{meant[0]}'."
