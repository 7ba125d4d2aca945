"""Warnings that a gateway lets through what its operator may think that it refuses."""

import asyncio
import logging
from collections.abc import Iterable, Iterator

from gateway.model.catalog import Catalog
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.snapshot import Snapshot
from gateway.tool_typos import ToolNames, may_name_a_tool

log = logging.getLogger(__name__)

_MODES = {
    "audit": "is in audit mode: it records what it would refuse, and lets it through",
    "disabled": "is disabled: no rule and no evaluator runs there",
}


class OpenGates:
    """Each warning is logged when it becomes true, and not again while it stays so."""

    def __init__(self) -> None:
        self._modes: list[str] = []
        self._typos: set[str] = set()
        self._search: asyncio.Task[None] | None = None

    def look(self, snapshot: Snapshot, catalog: Catalog, namespaces: Iterable[str]) -> None:
        """`catalog` must hold what the servers have listed, or every name would seem unknown."""
        said, self._modes = self._modes, list(_not_enforcing(snapshot, namespaces))
        for warning in self._modes:
            if warning not in said:
                log.warning("%s", warning)
        self.close()
        self._search = asyncio.create_task(self._find_typos(snapshot, catalog))

    def close(self) -> None:
        if self._search:
            self._search.cancel()

    async def _find_typos(self, snapshot: Snapshot, catalog: Catalog) -> None:
        tools, found = ToolNames([*catalog, *catalog.withheld]), set()
        for doubt, glob in _named_tools(snapshot):
            if glob in tools.names:
                continue
            if not tools.fit(glob) and (advice := tools.correction(glob)):
                found.add(warning := f"{doubt}: no tool that is served fits `{glob}`. {advice}")
                if warning not in self._typos:
                    self._typos.add(warning)
                    log.warning("%s Run `workbench check`.", warning)
            await asyncio.sleep(0)  # Each name is compared with every tool, and calls must not wait for all.
        self._typos = found


def _not_enforcing(snapshot: Snapshot, namespaces: Iterable[str]) -> Iterator[str]:
    for name in sorted({DEFAULT_NAMESPACE, *namespaces, *snapshot.governance.namespaces}):
        if state := _MODES.get(snapshot.governance.posture(name).mode):
            yield f"The namespace `{name}` {state}. To guard it, set `mode: enforce`."


def _named_tools(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """A slip in an allow rule only refuses more, which shows at once."""
    for rule in snapshot.policy.rules if snapshot.policy else ():
        selectors, doubt = rule.selectors, f"Rule `{rule.id}` may not match what you meant"
        if rule.is_wary and selectors.target_type != "agent":
            yield from ((doubt, glob) for glob in selectors.tools or ())
            if selectors.target_name and may_name_a_tool(selectors):
                yield doubt, selectors.target_name.value
    for evaluator in snapshot.evaluators:
        doubt = f"`{evaluator.name}` may not judge what you meant"
        yield from ((doubt, glob) for glob in evaluator.definition.trigger.tools or ())
