"""Variants of the prompt, the connection or the action, on the same cases."""

from typing import Any

from gateway.model.errors import Error
from workbench.cases import load_cases
from workbench.studio.documents import EditedText
from workbench.studio.jobs import Job
from workbench.studio.latest_results import FileVersions
from workbench.studio.panels.base import Panel, command, edit_command
from workbench.suite import Comparison
from workbench.suite.comparison import run_comparison
from workbench.variants import compile_variants


class ComparePanel(Panel):
    name = "compare"

    def open(self) -> None:
        self._comparison: Comparison | None = None
        self._compared: tuple[FileVersions, str] | None = None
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

    def view(self) -> dict[str, Any] | None:
        if not (evaluator := self.workspace.evaluator):
            return None
        document = self.documents.view("variant", evaluator.name) if evaluator.prompt else None
        return {
            "document": document,
            "differs": document is not None and document["text"] != evaluator.prompt,
            "current": self._compared == (self.latest.files, document["text"] if document else ""),
            "result": self.html("result", self._comparison),
        }

    @command
    def run(self, vary: str, names: list[str]) -> None:
        """`vary` is prompts, connections or actions. The evaluator as it is comes first."""
        evaluator = self.evaluator
        variants: Any
        if vary == "prompts":
            variants = {"in use": evaluator.prompt, "variant": self._variant(evaluator.name).read()}
            different = len(set(variants.values()))
        else:
            used = evaluator.connection if vary == "connections" else evaluator.action.name
            different = len(variants := list(dict.fromkeys([used, *names])))
        if different < 2:
            raise Error(
                "Edit the variant first." if vary == "prompts" else "Tick another one to compare with."
            )

        text = self._variant(evaluator.name).read() if evaluator.prompt else ""

        def work(job: Job) -> None:
            _, files = self.latest.build(job)
            job.report("Running the cases on each variant")
            compiled = job.wait(compile_variants(self.project, evaluator.name, **{vary: variants}))
            self._comparison = job.wait(run_comparison(compiled, load_cases(self.project.cases), "record"))
            self._compared = files, text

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
