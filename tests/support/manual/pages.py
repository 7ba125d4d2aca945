"""The manual's pages, and the examples on them. CONTRIBUTING.md says how to write one."""

import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SHELL = ("sh", "console")
PYTHON = ("python", "py")

FENCE = re.compile(
    r"(?P<notes>(?:^ *<!-- [^\n]* -->\n)*)^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$",
    re.DOTALL | re.MULTILINE,
)
_NOTE = re.compile(r"<!-- (not run|needs|installs|exit|types|password|background)(?:: (.+))? -->")
_FILE = re.compile(r"(?:#|//) (Add to )?([\w./-]+\.\w+)\n")
_EVALUATE = re.compile(r"^(export (async )?function|fn|def) evaluate\(", re.MULTILINE)


@dataclass
class Example:
    place: str
    language: str
    text: str
    notes: dict
    """What the comments just above it say, such as {"not run": "It needs a hosted model."}."""

    @property
    def file(self):
        """The file that its first line names."""
        named = self.language not in SHELL and _FILE.match(self.text)
        return named[2] if named else None

    @property
    def is_addition(self):
        return bool(self.file and _FILE.match(self.text)[1])

    @property
    def is_action(self):
        return self.language in ("js", "ts", "rust", "py") and bool(_EVALUATE.search(self.text))

    @property
    def is_run(self):
        """Whether a reader who follows the page types it, saves it or sees it."""
        is_typed = self.language in (*SHELL, *PYTHON, "output") and not self.is_action
        return "not run" not in self.notes and (is_typed or bool(self.file))

    def commands(self):
        """Each command of a shell example, with the output that the page shows for it."""
        found, lines = [], self.text.splitlines()
        while lines:
            command = lines.pop(0)
            if self.language == "console" and not command.startswith("$ "):
                found[-1][1] += f"{command}\n"
            elif command.strip() and not command.startswith("#"):
                command = command.removeprefix("$ ")
                while command.endswith("\\") or not _is_whole(command):
                    assert lines, f"{self.place}: the shell cannot read {command}"
                    command += f"\n{lines.pop(0)}"
                found.append([command, ""])
        return found


def _is_whole(command):
    return not subprocess.run(["bash", "-n", "-c", command], capture_output=True).stderr


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    text, found = page.read_text("utf-8"), []
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start("language")) + 1
        place = f"{name_of(page)}:{line}"
        notes = dict(_NOTE.findall(fence["notes"]))
        assert len(notes) == fence["notes"].count("\n"), f"{place}: a comment above it is not understood"
        found.append(Example(place, fence["language"], textwrap.dedent(fence["text"]), notes))
    return found


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))
