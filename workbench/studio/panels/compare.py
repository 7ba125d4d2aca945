"""Variants of the prompt, the connection or the action, on the same cases."""

from typing import Any

from gateway.model.errors import Error
from workbench.cases import load_cases
from workbench.studio.basis import Dated
from workbench.studio.documents import EditedText
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.suite import Comparison
from workbench.suite.comparison import run_comparison
from workbench.variants import compile_variants


class ComparePanel(Panel):
    name = "compare"

    def open(self) -> None:
        self._comparison: Dated[Comparison] | None = None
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

    @view("compare")
    def state(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        document = self.documents.view("variant", evaluator.name) if evaluator.prompt else None
        text = document["text"] if document else ""
        return {
            "document": document,
            "differs": document is not None and text != evaluator.prompt,
            "result": self.dated("result", self._comparison, choices=text),
        }

    @command
    def run(self, vary: str, names: list[str]) -> None:
        """`vary` is prompts, connections or actions. The evaluator as it is comes first."""
        evaluator = self.evaluator
        text = self._variant(evaluator.name).read() if evaluator.prompt or vary == "prompts" else ""
        variants: Any
        if vary == "prompts":
            variants = {"in use": evaluator.prompt, "variant": text}
            if text == evaluator.prompt:
                raise Error("Edit the variant first.")
        else:
            used = evaluator.connection if vary == "connections" else evaluator.action.name
            if len(variants := list(dict.fromkeys([used, *names]))) < 2:
                raise Error("Tick another one to compare with.")

        async def work(job: Job) -> None:
            _, basis = await self.latest.build(job, choices=text)
            job.report("Running the cases on each variant")
            compiled = await compile_variants(self.project, evaluator.name, **{vary: variants})
            comparison = await run_comparison(compiled, load_cases(basis.cases.values()), "record")
            self._comparison = Dated(comparison, basis)

        self.jobs.start("compare", work)

    @edit_command
    def swap(self) -> None:
        """Put the variant to use, and keep the prompt that it replaces as the variant."""
        evaluator = self.evaluator
        variant, before = self._variant(evaluator.name), evaluator.prompt or ""
        text = variant.read()
        self.workspace.drafts.set_aside(f"{evaluator.name}-prompt.txt", before)
        evaluator.prompt = text
        variant.write(before)
        self._comparison = None
