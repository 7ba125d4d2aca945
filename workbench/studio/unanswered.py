"""The basis of a run that went without some replies. Any later run that records one may change its result."""

from dataclasses import dataclass

from gateway.model.decision import Outcome
from workbench.studio.basis import Basis
from workbench.studio.files import Files
from workbench.suite import SuiteResult


@dataclass(frozen=True, slots=True)
class _Unanswered(Basis):
    recordings: object = None

    def staleness(self, files: Files, choices: object = None) -> str:
        if (stale := Basis.staleness(self, files, choices)) or self.recordings == files.recordings:
            return stale
        return "Replies have been recorded since this ran, and it left some calls undecided."


def decided(suite: SuiteResult) -> bool:
    calls = (call for each in suite for call in each.calls)
    return not (suite.summary.errors or any(call.outcome is Outcome.UNDETERMINED for call in calls))


def ended(basis: Basis, files: Files, *, is_decided: bool) -> Basis:
    """For a run that has just ended, and whose own recordings are no news to it."""
    if is_decided:
        return basis
    files.disk.look_again()
    files.follow_recordings(are_ours=True)
    return _Unanswered(basis.revision, basis.cases, basis.of_all_cases, basis.choices, files.recordings)
