"""The prompts that were tried, and which is best on the validation split."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from workbench.cases.case import Case
from workbench.suite.case_result import CaseResult
from workbench.suite.cost import Cost, Meter
from workbench.suite.goal import Goal
from workbench.tune import examples
from workbench.tune.budget import Spend
from workbench.tune.gain import Tally, is_wrong
from workbench.tune.lessons import Teacher
from workbench.tune.splits import Splits
from workbench.tune.trials import Trials

_BATCH = 4
_TRIES_ON_THE_BEST, _MOST_FAILED_TRIES = 2, 6
_MISTAKES_A_TRY = (6, 3, 10)
_LIKELY_GROWTH = 1500
_RESERVE = 1.1


class Tried(NamedTuple):
    how: str
    prompt: str
    tally: Tally
    scored: int
    """How many cases of the validation split it got. It gets no more once it cannot be the best."""
    cost: Cost


class Search:
    def __init__(self, trials: Trials, teacher: Teacher, splits: Splits, goal: Goal, original: str) -> None:
        self.trials, self.teacher, self.splits, self.goal = trials, teacher, splits, goal
        self.original = original
        self.best = original
        self.tried: list[Tried] = []

    def affords(self, prompt: str, cases: Sequence[Case], more: Spend | None = None) -> bool:
        """With enough left over to test it against the original."""
        trials, spend = self.trials, self.trials.estimate(prompt, cases).plus(more or Spend())
        for each in (self.original, max(prompt, self.best, key=len)):
            spend = spend.plus(trials.estimate(each, self.splits.test), _RESERVE)
        return trials.affords(spend.plus(trials.most(prompt, self.splits.test[-1])))

    async def consider(self, prompt: str, how: str, *, whole: bool = False) -> bool:
        """Score it on the validation split, and say whether it is the new best."""
        cases = self.splits.validation
        # Those that other prompts got wrong come first, since a loser shows itself there soonest.
        slips = Counter(
            each.case
            for tried in self.tried
            for each in self.trials.known(tried.prompt, cases)
            if is_wrong(each)
        )
        waiting = sorted(cases, key=lambda case: -slips[case])
        done, meter, to_beat = list[Case](), Meter(), self._rank(self.best, cases)
        while waiting and (whole or self._rank(prompt, done, waiting) <= to_beat):
            batch, waiting = (waiting, []) if whole else (waiting[:_BATCH], waiting[_BATCH:])
            await self.trials.score(prompt, batch, meter)
            done += batch
        self.tried.append(
            Tried(how, prompt, Tally.of(self.trials.known(prompt, done)), len(done), meter.cost)
        )
        if waiting or prompt == self.best or not await self._is_better(prompt):
            return False
        self.best = prompt
        return True

    async def add_examples(self, seed: int) -> None:
        """Each round quotes calls that the best prompt so far gets wrong.

        Where that fails twice, the original gets its turn, since examples seldom undo too wide a rule.
        """
        chance, failed = random.Random(seed), 0
        while failed < _MOST_FAILED_TRIES:
            base = self.best if failed < _TRIES_ON_THE_BEST else self.original
            lessons = await self.teacher.lessons(await self.train(base))
            instructions, have = examples.taken_apart(base)
            more = examples.chosen(lessons, have, _MISTAKES_A_TRY[failed % len(_MISTAKES_A_TRY)], chance)
            prompt = examples.put_together(instructions, [*have, *more])
            if not more or not self.affords(prompt, self.splits.validation):
                return
            is_new = all(prompt != each.prompt for each in self.tried)
            is_best = is_new and await self.consider(prompt, f"{len(have) + len(more)} examples")
            failed = 0 if is_best else failed + 1

    async def train(self, prompt: str) -> list[CaseResult]:
        """Its results on as much of the train split as leaves room to try what they teach."""
        train, validation = self.splits.train, self.splits.validation
        next_try = self.trials.estimate_new(len(prompt) + _LIKELY_GROWTH, validation)
        count = len(train)
        while count and not self.affords(prompt, train[:count], next_try):
            count = count * 3 // 4
        await self.trials.score(prompt, train[:count])
        return self.trials.known(prompt, train)

    async def _is_better(self, prompt: str) -> bool:
        """A tie is decided on the train split."""
        ranks = [self._rank(each, self.splits.validation) for each in (prompt, self.best)]
        if ranks[0] != ranks[1]:
            return ranks[0] < ranks[1]
        known = [each.case for each in self.trials.known(self.best, self.splits.train)]
        if not self.affords(prompt, known):
            return False
        await self.trials.score(prompt, known)
        return self._rank(prompt, known) < self._rank(self.best, known)

    def _rank(self, prompt: str, cases: Sequence[Case], unscored: Sequence[Case] = ()) -> tuple[float, ...]:
        return Tally.of(self.trials.known(prompt, cases), unscored).rank(self.goal)
