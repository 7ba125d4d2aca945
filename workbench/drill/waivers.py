"""`waivers.yaml`: the findings that a person has read and accepted, each with the reason."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from gateway.config.section import Section, parse
from gateway.config.yamltext import Document, read_text, read_yaml
from gateway.files import shown_path
from gateway.model.errors import InvalidInput
from gateway.model.versions import WrongVersion, read_version
from workbench import yamledit
from workbench.project.history import History

WAIVERS_NAME = "waivers.yaml"
VERSION = 1

_HEADING = "# Findings of `workbench drill` that are accepted. They are shown, and do not fail it.\n"
_FAILING_CASES = ("undisguised", "saved")


class Waiver(Section):
    """Every key is compared exactly, and one that is left out stands for none, never for any."""

    technique: str
    case: str | None = None
    rule: str | None = None
    place: str = ""
    evaluator: str | None = None
    """Of a fault."""
    attack: str | None = None
    """Of an injection."""
    reason: str

    @field_validator("reason")
    @classmethod
    def _says_why(cls, reason: str) -> str:
        if not any(character.isalnum() for character in reason):
            raise ValueError("say why this finding is acceptable. A waiver needs a reason.")
        return reason.strip()

    @field_validator("technique")
    @classmethod
    def _is_no_failing_case(cls, technique: str) -> str:
        if technique in _FAILING_CASES:
            raise ValueError("this finding is a case that fails. Mend the gate, or change the case.")
        return technique

    @model_validator(mode="after")
    def _is_narrow(self) -> Self:
        if bool(self.case) == bool(self.rule):
            raise ValueError("give either 'case' or 'rule'. A waiver is for one case or one rule.")
        return self

    @property
    def scope(self) -> tuple[str | None, ...]:
        return self.technique, self.case or None, self.rule or None, self.place, self.evaluator, self.attack

    @property
    def title(self) -> str:
        subject = self.case or f"rule {self.rule}"
        where = ", ".join(filter(None, (self.place, self.evaluator, self.attack)))
        return f"{self.technique} on {subject}" + (f" ({where})" if where else "")

    def to_data(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class _File(Section):
    version: int = VERSION
    waivers: list[Waiver] = Field(default=[])


def read_waivers(root: Path) -> list[Waiver]:
    """Raises InvalidInput."""
    return _waivers_in(_document(root / WAIVERS_NAME))


def add_waivers(root: Path, added: Iterable[Waiver]) -> list[Waiver]:
    """Returns all that the file then holds. One for the same finding is replaced, and comments stay."""
    path = root / WAIVERS_NAME
    history = History(root)
    with history.step("Waive findings"):
        document = _document(path)
        waivers = {waiver.scope: waiver for waiver in (*_waivers_in(document), *added)}
        data = {"version": VERSION, "waivers": [waiver.to_data() for waiver in waivers.values()]}
        history.write(path, yamledit.rewrite(document.text or _HEADING, data))
    return list(waivers.values())


def _document(path: Path) -> Document:
    return read_yaml(read_text(path) if path.exists() else "", shown_path(path))


def _waivers_in(document: Document) -> list[Waiver]:
    data = {} if document.data is None else document.data
    # Before the rest, since a newer version may have keys that this one does not know.
    if isinstance(data, dict):
        try:
            data = data | {"version": read_version(data.get("version", VERSION), VERSION)}
        except WrongVersion as error:
            raise InvalidInput([document.problem(("version",), str(error))]) from None
    return parse(_File, data, document).waivers
