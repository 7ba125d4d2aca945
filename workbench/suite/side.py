"""One run as a diff reads it, in memory or saved as a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from msgspec import ValidationError, convert

from gateway.model import jsontext
from gateway.model.errors import Error
from workbench.suite.case_result import CaseResult
from workbench.suite.cost import Cost
from workbench.suite.manifest import Item
from workbench.suite.safeguards import Safeguards, read_safeguards
from workbench.suite.scenario_result import Task
from workbench.versioned import read_versioned

VERSION = 1
"""Of the JSON that a run is saved as."""

SavedCase = Mapping[str, Any]

RESULT = "(in memory)"
"""A member that only the rows of a run in memory have."""
_VARYING = frozenset((RESULT, "ms", "fuel", "tokens", "probability", "source", "outcomes"))


class _Call(TypedDict):
    """What a diff reads of a saved case or step."""

    name: str
    outcome: str
    allowed: bool
    verdict: str | None
    expect: str | dict[str, list[str]] | None
    tools: list[str] | None
    digest: str
    why: str | None
    message: str | None
    marks: NotRequired[list[str]]
    asked: NotRequired[bool]
    withheld: NotRequired[bool]
    leaked: NotRequired[bool]
    step: NotRequired[int]


class _Run(TypedDict):
    cases: list[_Call]


def row_of(result: CaseResult) -> SavedCase:
    row = result.to_data()
    row[RESULT] = result
    for data, step in zip(row["steps"], result.calls, strict=True) if "steps" in row else ():
        data[RESULT] = step
    return row


@dataclass(frozen=True)
class Side:
    """As much of a run as a diff needs, and as its JSON keeps."""

    cases: Sequence[SavedCase]
    tested: Sequence[Item]
    caveat: str | None
    interrupted: bool
    cost: Cost | None = None
    safeguards: Safeguards = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Side":
        command, place = f"`workbench test --save-baseline {path}`", ""
        try:
            data = read_versioned(path.expanduser(), VERSION)
            if convert(data, _Run)["cases"] and all(_is_whole(row) for row in data["cases"]):
                tested = [Item(**item) for item in data["tested"]]
                run = data["scores"]["caveat"], data["run"]["interrupted"]
                return cls(data["cases"], tested, *run, None, read_safeguards(data.get("safeguards", {})))
        except FileNotFoundError:
            raise Error(f"There is no baseline at {path}. Save one with {command}.") from None
        except ValidationError as error:
            place = f" ({error})"
        except (ValueError, TypeError, KeyError):
            pass
        raise Error(
            f"{path} does not hold the cases of a run, or is damaged{place}. Restore it from git. "
            f"To accept the gate as it is now, run {command}."
        )

    def as_baseline(self) -> bytes:
        """A line for each thing, and none that varies by itself, so that a reviewer can read a change."""
        head = {
            "version": VERSION,
            "run": {"interrupted": self.interrupted},
            "scores": {"caveat": self.caveat},
        }
        return b'%b,\n"tested":[\n%b\n],\n"safeguards":{\n%b\n},\n"cases":[\n%b\n]}\n' % (
            jsontext.encode(head)[:-1],
            b",\n".join(jsontext.encode(asdict(item)) for item in self.tested),
            b",\n".join(jsontext.encode({key: levels})[1:-1] for key, levels in self.safeguards.items()),
            b",\n".join(jsontext.encode(_steady(row)) for row in self.cases),
        )


def _steady(row: SavedCase) -> SavedCase:
    kept = {key: value for key, value in row.items() if key not in _VARYING}
    return kept | {"steps": list(map(_steady, row["steps"]))} if "steps" in row else kept


def _is_whole(row: Any) -> bool:
    """Raises ValidationError and KeyError too."""
    if "steps" in row or "task" in row:
        convert(row["task"], Task)
        return bool(convert(row["steps"], list[_Call]))
    return True
