"""Text being edited. It goes to its file as soon as it is valid, and until then it is a draft.

Every edit names its `base`, the fingerprint of the saved text that it started from. If the file has moved
on since, nothing is written and the person chooses.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from time import time_ns
from typing import Any, Literal

from gateway.config.yamltext import read_yaml
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import KeyPath
from workbench import yamledit
from workbench.launch.reload_pause import pausing_reloads
from workbench.project.configfile import ConfigFile
from workbench.studio.drafts import Drafts, fingerprint
from workbench.studio.tracking import derived, reading
from workbench.studio.wording import Wording


@dataclass(frozen=True)
class EditedText:
    name: str
    """A file name for it, should it be set aside."""
    language: str
    read: Callable[[], str]
    write: Callable[[str], object]
    """Raises Error, having written nothing, if the text is not valid."""
    deployed: bool = True
    """False for text that no gateway reads."""
    read_bare: Callable[[], str] | None = None
    """Without comments, which is what the drafts of release 0.1.0 started from."""


@dataclass(frozen=True)
class Draft:
    text: str
    base: str
    state: Literal["invalid", "waiting", "saved"]
    """Waiting: its file could not be read or had changed. Saved: the file spells it differently."""
    problems: list[dict[str, Any]] = field(default_factory=list)
    lacks_comments: bool = False
    """It started from the value alone, so saving it must not delete the comments that the file has."""


def yaml_document(
    name: str, file: ConfigFile, at: KeyPath, read: Callable[[], Any], if_empty: str = ""
) -> EditedText:
    """A value of `wanaku.yaml`, as the person wrote it. `if_empty` says how to have none."""

    def write(text: str) -> None:
        # Selecting everything and typing passes through here, and must not take the value away.
        if not any(map(yamledit.is_content, text.split("\n"))):
            raise Error(f"This is empty, so the file keeps what it had. {if_empty}".strip())
        file.set_part(at, text)

    def bare() -> str:
        return "" if (value := read()) is None else yamledit.dump(value)

    return EditedText(name, "yaml", partial(file.part, at), write, read_bare=bare)


def marks(problems: Iterable[Problem], severity: str = "error") -> list[dict[str, Any]]:
    """Problems as an editor shows them."""
    return [
        {
            "line": problem.line,
            "column": problem.column,
            "message": str(replace(problem, line=problem.line if problem.file else None)),
            "severity": severity,
        }
        for problem in problems
    ]


class Documents:
    """A key is a kind followed by what its opener takes, as a JSON list."""

    def __init__(self, drafts: Drafts, root: Path, wording: Wording) -> None:
        self.disk = drafts.disk
        self.openers: dict[str, Callable[..., EditedText]] = {}
        self._root, self._drafts, self._wording = root, drafts, wording

    @derived
    def view(self, *parts: str) -> dict[str, Any]:
        """`stamp` grows with each change, so the browser can tell which of two views is the later."""
        return self._state(json.dumps(parts)) | {"stamp": time_ns() / 1000}

    @derived
    def _state(self, key: str) -> dict[str, Any]:
        (language, saved), draft = self._saved(key), self._draft(key)
        problems = draft.problems if draft else []
        return {
            "key": key,
            "language": language,
            "text": draft.text if draft else saved,
            "base": draft.base if draft else fingerprint(saved),
            "saved": draft is None or draft.state == "saved",
            "problems": [each | {"message": self._wording.reword(each["message"])} for each in problems],
            "theirs": saved if draft and draft.base != fingerprint(saved) else None,
        }

    @reading
    def _saved(self, key: str) -> tuple[str, str]:
        document = self._open(key)
        return document.language, document.read()

    def follow(self) -> None:
        """Save each draft that waited for its file, and drop each that its file has overtaken."""
        for key in self._drafts.stored_keys():
            if any(key.startswith(f'["{kind}"') for kind in self.openers):
                with suppress(Error, OSError):  # Its file is broken, or its evaluator is gone for now.
                    self._follow(key)

    def _follow(self, key: str) -> None:
        if not (draft := self._draft(key)):
            return
        _, saved = self._saved(key)
        base = fingerprint(saved)
        if draft.text == saved or (draft.base != base and draft.state == "saved"):
            self._keep(key, None)
        elif draft.base == base:
            if draft.state == "waiting":
                self._save(key, draft.text, base)
        elif (
            "#" not in draft.text
            and (bare := self._open(key).read_bare)
            and draft.base == fingerprint(bare())
        ):
            self._keep(key, replace(draft, base=base, lacks_comments=True))
            self._follow(key)

    def edit(self, key: str, text: str, base: str) -> dict[str, Any]:
        self._save(key, text, base)
        return self.view(*json.loads(key))

    def resolve(self, key: str, keep: Literal["mine", "theirs"]) -> str:
        """End a conflict, or with "theirs" give up any draft. Returns where the other text is kept."""
        document, draft = self._open(key), self._draft(key)
        if draft is None:
            raise Error("There is no unsaved text here any more.")
        saved = document.read()
        place = self._drafts.set_aside(document.name, saved if keep == "mine" else draft.text)
        if keep == "mine":
            self._save(key, draft.text, fingerprint(saved))
        else:
            self._keep(key, None)
        return place

    def drop(self, *parts: str) -> None:
        """Unsaved text is set aside."""
        if (draft := self._draft(key := json.dumps(parts))) and draft.state != "saved":
            self._drafts.set_aside("-".join(parts), draft.text)
        self._keep(key, None)

    def drafts_of(self, evaluator: str) -> list[list[str]]:
        """The parts of each one's key."""
        keys = (json.loads(key) for key in self._drafts.stored_keys() if key.startswith('["'))
        return [parts for parts in keys if parts[1:2] == [evaluator]]

    def _save(self, key: str, text: str, base: str) -> None:
        draft = Draft(text, base, "waiting")
        try:
            if (earlier := self._draft(key)) and earlier.base == base and "#" not in text:
                draft = replace(draft, lacks_comments=earlier.lacks_comments)
            document = self._open(key)
            if fingerprint(shown := document.read()) == base:
                draft = replace(draft, state="invalid")
                if draft.lacks_comments and isinstance(value := read_yaml(text).data, dict | list):
                    text = yamledit.rewrite(shown, value)
                with pausing_reloads(self._root) if document.deployed else nullcontext():
                    document.write(text)
                self.disk.look_again()
                saved = document.read()
                self._keep(key, None if saved == text else Draft(text, fingerprint(saved), "saved"))
                return
        except (Error, OSError, UnicodeError) as error:
            problems = error.problems if isinstance(error, InvalidInput) else [Problem(str(error))]
            draft = replace(draft, problems=marks(problems) if draft.state == "invalid" else [])
        self._keep(key, draft)

    def _open(self, key: str) -> EditedText:
        kind, *arguments = json.loads(key)
        return self.openers[kind](*arguments)

    def _draft(self, key: str) -> Draft | None:
        return Draft(**stored) if (stored := self._drafts.get(key)) else None

    def _keep(self, key: str, draft: Draft | None) -> None:
        self._drafts.put(key, asdict(draft) if draft else None)
