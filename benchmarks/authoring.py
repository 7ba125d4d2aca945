"""How long an author waits between an edit and its decision, beside Wanaku's documented recipe.

Every edit is new text, so no build or compile cache can answer for it. Toolchains, previewers and
QuickJS's base are made before anything is timed.
"""

import secrets
import subprocess
import tempfile
from pathlib import Path

import workbench as wb
from benchmarks.harness import figure, interleave, machine, table, timed
from workbench import bridge
from workbench.build import javascript, template
from workbench.build.compiler import WIT_FILE, WORLD

CALL = wb.call("restart-database", {"target": "prod"})
REPLY = {"level": "red", "reason": "prod"}
BASELINE = "JavaScript: Wanaku's jco command, then the first load"
UNCHANGED = "JavaScript: build, with nothing changed"


class Author:
    """Edits the message in a template, and checks that the edit shows in the decision."""

    def __init__(self, folder: Path, language: str) -> None:
        self.project = wb.Project.create(folder)
        self.language = language
        self.project.evaluators["safety-gate"].action = self._edit()

    def _edit(self):
        self.mark = secrets.token_hex(8)
        text = template(self.language).replace("Blocked:", self.mark)
        return self.project.actions.put("edited", **{self.language: text})

    def _check(self, result: wb.Result) -> None:
        assert result.outcome == "block" and self.mark in result.message, result

    def preview(self) -> None:
        self._edit()
        self._check(self.project.preview(CALL, reply=REPLY))

    def run(self) -> None:
        self._edit()
        self._check(self.project.run(CALL, reply=REPLY))

    def follow_the_recipe(self) -> None:
        """With jco already installed, which spares it the time that npx takes."""
        entry, output = self._edit().source.entry, self.project.root / "recipe.wasm"
        flags = ["--wit", WIT_FILE, "--world-name", WORLD, "--disable", "all", "-o", output]
        jco = bridge.wait(javascript.jco(print))
        subprocess.run([*jco, "componentize", entry, *flags], check=True, capture_output=True)
        self.project.evaluators["safety-gate"].action = output
        self._check(self.project.run(CALL, reply=REPLY))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def author(language: str) -> Author:
            return Author(Path(tempfile.mkdtemp(dir=scratch)), language)

        contenders = {
            BASELINE: author("js").follow_the_recipe,
            "JavaScript: preview": author("js").preview,
            "JavaScript: build, then run": author("js").run,
            "TypeScript: preview": author("ts").preview,
            "TypeScript: build, then run": author("ts").run,
            "Python: preview": author("python").preview,
            "Rust: build, then run": author("rust").run,
            UNCHANGED: author("js").project.build,
        }
        results = interleave({name: timed(work) for name, work in contenders.items()}, repeats=5)

    def sooner(name: str) -> str:
        is_comparable = name.startswith(("JavaScript", "TypeScript")) and name != UNCHANGED
        return f"{figure(results[BASELINE].median / results[name].median)}x" if is_comparable else ""

    rows = ((name, samples.show("ms", 1000), sooner(name)) for name, samples in results.items())
    table(f"From an edit to its decision ({machine()})", ["Route", "Wait", "Sooner"], rows)


if __name__ == "__main__":
    main()
