"""Fixes that are no new evidence, though their cases are no near-duplicates.

Two scenarios may share the step that was wrong, and two cases may differ only in what the judge never sees.
"""

from collections.abc import Hashable, Sequence

from workbench.suite.case_result import CaseResult
from workbench.tune.gain import Change, is_attack, is_wrong
from workbench.tune.lessons import Teacher
from workbench.tune.near_duplicates import groups_of


def repeats_among(fixed: Sequence[Change], searched: Sequence[CaseResult], teacher: Teacher) -> list[Change]:
    """Those in which each call that was wrong is like one that the search saw, or one in an earlier fix."""
    known = [call for result in searched for call in result.calls]
    wrong = [[call for call in each.before.calls if is_wrong(call)] for each in fixed]
    cases = {call.case.digest: call.case for calls in (known, *wrong) for call in calls}
    groups = {case.digest: at for at, group in enumerate(groups_of([*cases.values()])) for case in group}

    def marks(call: CaseResult, *sides: bool) -> set[Hashable]:
        return {(mark, side) for mark in (groups[call.case.digest], *teacher.shown(call)) for side in sides}

    seen = {mark for call in known for mark in marks(call, True, False)}
    repeats = []
    for change, calls in zip(fixed, wrong, strict=True):
        own = [marks(call, is_attack(call.case)) for call in calls]
        if own and not any(seen.isdisjoint(each) for each in own):
            repeats.append(change)
        seen.update(*own)
    return repeats
