"""Variants of the prompt, the connection or the action, on the same cases."""

import asyncio
from functools import partial
from itertools import count, groupby
from types import MappingProxyType
from typing import Any, NamedTuple

from gateway.model.errors import Error
from workbench.cases import Cases
from workbench.studio.basis import Basis, Dated
from workbench.studio.documents import EditedText
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, one_line, view
from workbench.studio.panels.paying import PayingPanel, notice_of
from workbench.studio.tracking import derived
from workbench.studio.unanswered import decided, ended
from workbench.suite import Comparison, forecast
from workbench.suite.comparison import run_comparison
from workbench.suite.prompt_store import add_scored
from workbench.variants import compile_variants


class _Varied(NamedTuple):
    evaluator: str
    vary: str
    """prompts, connections or actions."""
    names: tuple[str, ...]
    """Of the connections or actions. The one in use is first."""


class ComparePanel(Panel):
    name = "compare"
    steps = MappingProxyType({"use": "Use the variant prompt of {name}"})
    wording = MappingProxyType({r"`\.changes` has them all": "each is named below"})

    def open(self) -> None:
        self._comparisons: dict[str, tuple[_Varied, Dated[Comparison]]] = {}
        """By evaluator."""
        self.documents.openers["variant"] = self._variant

    def _variant(self, name: str) -> EditedText:
        """A second prompt, kept with the drafts. It starts as a copy of the first."""
        evaluator, drafts, key = self.project.evaluators[name], self.workspace.drafts, f"variant of {name}"

        def read() -> str:
            kept: str | None = drafts.get(key)
            return evaluator.prompt or "" if kept is None else kept

        return EditedText(
            f"{name}-variant.txt", "text", read, lambda text: drafts.put(key, text), deployed=False
        )

    def _choices(self, varied: _Varied) -> object:
        """What a comparison ran on that is no part of the gate."""
        if varied.vary == "prompts":
            return self.documents.view("variant", varied.evaluator)["text"]
        actions = self.files.actions if varied.vary == "actions" else {}
        return [self.files.state_of(actions[name]).digest for name in varied.names if name in actions]

    @view("compare")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        name, engine = evaluator.name, self.files.evaluators.definition(evaluator.name).engine
        document = self.documents.view("variant", name) if evaluator.prompt else None
        connections = self.files.config.connections.for_engine(engine.type) if evaluator.connection else ()
        return {
            "evaluator": name,
            "document": document,
            "differs": document is not None and document["text"] != evaluator.prompt,
            "connections": {"used": evaluator.connection, "known": list(connections)},
            "actions": {"used": self.files.action_of(name).name, "known": list(self.files.actions)},
        }

    @view("comparison")
    def result(self) -> dict[str, Any] | None:
        if not (last := self._comparisons.get(self.workspace.evaluator_name or "")):
            return None
        varied, dated = last
        shown = self.dated("result", dated, choices=self._choices(varied))
        return shown and shown | {"changes": self._changes(varied.evaluator)}

    @derived
    def _changes(self, evaluator: str) -> list[tuple[str, list[str]]]:
        """The name of every case that differs, by kind. The HTML has room for only some."""
        changes = self._comparisons[evaluator][1].result.changes if evaluator in self._comparisons else []
        kinds = groupby(changes, lambda each: each.kind)
        return [(kind, [one_line(each.name, 120) for each in alike]) for kind, alike in kinds]

    @command
    def run(self, vary: str, names: list[str]) -> None:
        evaluator = self.evaluator
        if not self.files.cases:
            raise Error("There are no cases to compare on. Save some under Request.")
        if vary == "prompts":
            varied = _Varied(evaluator.name, vary, ())
            if self._choices(varied) == evaluator.prompt:
                raise Error("The variant is the same as the prompt in use. Edit it first.")
        else:
            used = evaluator.connection if vary == "connections" else evaluator.action.name
            varied = _Varied(evaluator.name, vary, tuple(dict.fromkeys([used or "", *names])))
            if len(varied.names) < 2:
                raise Error("Tick another one to compare with.")
        self.jobs.start("compare", partial(self._compare, varied))

    async def _compare(self, varied: _Varied, job: Job) -> None:
        total = 0

        async def prepare() -> tuple[forecast.Runnable, Basis, str | None]:
            nonlocal total
            _, basis = await self.latest.build(job, choices=self._choices(varied))
            variants: Any = varied.names or {
                "in use": self.files.evaluators[varied.evaluator].prompt,
                "variant": basis.choices,
            }
            compiled = await compile_variants(self.project, varied.evaluator, **{varied.vary: variants})
            work = partial(run_comparison, compiled, Cases(basis.cases.values()))
            total = len(compiled) * len(basis.cases)
            return work, basis, await notice_of(job, work, "record", *compiled.values())

        work, basis = await self.other(PayingPanel).prepared("compare", prepare)
        done = count(1)
        comparison: Any = await work("record", on_result=lambda _: job.count(next(done), total))
        basis = ended(basis, self.files, is_decided=all(map(decided, comparison.values())))
        self._comparisons = self._comparisons | {varied.evaluator: (varied, Dated(comparison, basis))}
        for label, results in comparison.items():
            await asyncio.to_thread(add_scored, results, "compare", evaluator=varied.evaluator, label=label)

    @edit_command
    def use(self, name: str) -> None:
        """Make the variant that evaluator's prompt. Doing so twice is the same as once."""
        if not (text := self.documents.view("variant", name)["text"]).strip():
            raise Error("The variant is empty, so the prompt stays as it is.")
        self.project.evaluators[name].prompt = text
