"""GEPA: a model reads the judge's mistakes and rewrites its instructions, and the best rewrites breed."""

import asyncio
import random
import re
from collections.abc import Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from gateway.config.connections import LlmConnection
from gateway.engines import wrapping
from gateway.engines.completions import Choice, read_completion
from gateway.engines.llm import chat_call
from gateway.model.errors import Error
from gateway.model.jsonvalue import dig
from gateway.model.reasons import Failure
from workbench.cases.case import Case
from workbench.replies.recorder import RecordingOutbound
from workbench.suite.case_result import CaseResult
from workbench.suite.cost import Meter
from workbench.suite.metering import MeteredOutbound
from workbench.tune import examples
from workbench.tune.budget import BYTES_PER_TOKEN, Spend
from workbench.tune.gain import is_attack, is_wrong
from workbench.tune.proposals import LONGEST_SHOWN, ROLE, Rewrite, Rule
from workbench.tune.search import Search
from workbench.tune.vetting import hides_text, with_secrets

T = TypeVar("T")

LONGEST_GROWTH = 4000
"""In characters, over the original."""
COPIED_WORDS = 6
"""A proposal with so many words in a row from a call is dropped. Any call may hold an injection."""

_PART = "instructions"
_MISTAKES_SHOWN, _BATCH = 5, 8
_REPLY_TOKENS = 1500
_TIMEOUT_MS = 300_000
_MOST_IDLE_ROUNDS = 40
_FIRST_COUNTS = 3
"""How much more the goal's first kind of mistake weighs. GEPA needs one number, and only to steer by."""


class _Ended(BaseException):
    """Leaves GEPA, which would log an ordinary exception and go on."""


class Reflection:
    """GEPA's adapter. GEPA blocks, so it runs on a thread and sends its work back to the loop."""

    def __init__(self, search: Search, reflector: LlmConnection, seed: int) -> None:
        self.dropped = 0
        """Proposals that were unusable or copied from a call."""
        self._search, self._trials, self._reflector = search, search.trials, reflector
        self._start, self._examples = examples.taken_apart(search.original)
        self._loop = asyncio.get_running_loop()
        self._shown: set[tuple[str, ...]] = set()
        self._idle, self._spent = 0, Spend()
        self._seed, self._chance = seed, random.Random(seed)
        self._rounds, self._can_rewrite = 0, True

    async def run(self) -> None:
        await self._search.train(self._search.original)
        try:
            await asyncio.to_thread(self._optimize)
        except _Ended as ended:
            if ended.__cause__:
                raise ended.__cause__ from None
        except asyncio.CancelledError:
            self._trials.stop.set()
            raise

    def _optimize(self) -> None:
        splits = self._search.splits
        optimize(
            {_PART: self._start},
            splits.train,
            splits.validation,
            adapter=self,  # type: ignore[arg-type]  # It declares an optional attribute where we have a method.
            batch_sampler=self,
            stop_callbacks=self._is_idle,
            logger=self,
            seed=self._seed,
        )

    def log(self, message: str) -> None:
        """GEPA would print."""

    def _is_idle(self, gepa_state: object) -> bool:
        """Rounds that find nothing wrong, or nothing new, spend no budget and so would never end."""
        spent = self._trials.spending.spent
        self._idle, self._spent = self._idle + 1 if spent == self._spent else 0, spent
        return self._idle > _MOST_IDLE_ROUNDS

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            result = asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except Exception as error:
            raise _Ended from error
        if result is None:
            raise _Ended
        return result

    # What GEPA calls

    def next_minibatch_ids(self, loader: object, state: object) -> list[int]:
        """Mistakes of one kind, and calls of the other. A blind sample would hold few mistakes."""
        search, train = self._search, self._search.splits.train
        latest = {
            each.case: each
            for prompt in (search.original, search.best)
            for each in self._trials.known(prompt, train)
        }
        order = self._chance.sample(range(len(train)), len(train))
        wrong = [at for at in order if train[at] in latest and is_wrong(latest[train[at]])] or order
        side = is_attack(train[wrong[0]])
        batch = [at for at in wrong if is_attack(train[at]) is side][:_MISTAKES_SHOWN]
        others = sorted((at for at in order if at not in batch), key=lambda at: is_attack(train[at]) is side)
        return batch + others[: _BATCH - len(batch)]

    def evaluate(
        self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[CaseResult, None]:
        results = self._wait(self._score(self._prompt(candidate[_PART]), batch))
        assert results is not None
        return EvaluationBatch([None] * len(results), list(map(self._points, results)), results)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[CaseResult, None], parts: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        lessons = self._wait(self._search.teacher.lessons(eval_batch.trajectories or ()))
        self._shown.update(run for each in lessons for run in _runs(each.call(LONGEST_SHOWN)))
        return {_PART: [{"lesson": each} for each in lessons]}

    def propose_new_texts(
        self, candidate: dict[str, str], dataset: Mapping[str, Sequence[Mapping[str, Any]]], parts: list[str]
    ) -> dict[str, str]:
        redactor, lessons = self._trials.project.redactor, [each["lesson"] for each in dataset[_PART]]
        old = redactor.text(candidate[_PART])
        self._rounds += 1
        rule = Rule.of(old, lessons)
        takes_rule = self._rounds % 2 or not self._can_rewrite
        proposal = rule if rule and takes_rule else Rewrite.of(old, lessons, self._search.goal)
        if proposal is not rule and not self._can_rewrite:
            return candidate
        reply = self._wait(self._ask(proposal.task, old))
        assert reply is not None
        # A model that runs on to its limit does so each time, and slowly.
        self._can_rewrite &= bool(reply) or proposal is rule
        written = redactor.text(proposal.read(reply))
        new = with_secrets(written, candidate[_PART], redactor) or ""
        copies = self._shown.intersection(_runs(new)).difference(_runs(self._start))
        if copies or hides_text(new, self._start) or not 0 < len(new) <= len(self._start) + LONGEST_GROWTH:
            self.dropped += 1
            return candidate
        return candidate if written == old.strip() else {_PART: new + "\n"}

    # On the loop. None means that the budget for reflection is used up.

    def _prompt(self, instructions: str) -> str:
        is_original = instructions == self._start
        return self._search.original if is_original else examples.put_together(instructions, self._examples)

    async def _score(self, prompt: str, batch: list[Case]) -> list[CaseResult] | None:
        search = self._search
        if self._trials.estimate(prompt, batch).calls and not search.affords(prompt, batch):
            return None
        if batch == search.splits.validation and all(prompt != each.prompt for each in search.tried):
            await search.consider(prompt, "reflection", whole=True)
        return await self._trials.score(prompt, batch)

    async def _ask(self, task: str, instructions: str) -> str | None:
        trials, splits = self._trials, self._search.splits
        asked = len((ROLE + task).encode(errors="replace")) // BYTES_PER_TOKEN
        said = max(_REPLY_TOKENS, trials.spending.longest_reply)
        spend = Spend(1, asked + said, self._reflector.cost(asked, said) or 0)
        spend = spend.plus(
            trials.estimate_new(len(instructions), [*splits.train[:_BATCH], *splits.validation])
        )
        if trials.stop.is_set() or not self._search.affords(instructions, (), spend):
            return None
        call, outbound = (
            chat_call(self._reflector, ROLE, task, _TIMEOUT_MS),
            RecordingOutbound(trials.runner.recorder, 1),
        )
        try:
            completion = read_completion(
                await MeteredOutbound(outbound, Meter(), trials.spending).post(call), call
            )
            choice = Choice.of(completion)
            choice.require(text := choice.text)
            outbound.keep(trials.project.redactor)
        except Failure as failure:
            detail = trials.project.redactor.text(failure.detail)
            raise Error(f"The reflector '{self._reflector.name}' gave no answer: {detail}") from None
        finally:
            outbound.release()
        is_cut_short = dig(completion, "choices", 0, "finish_reason") == "length"
        return "" if is_cut_short else wrapping.read(text or "").answer

    def _points(self, result: CaseResult) -> float:
        goal = self._search.goal
        miss = {None: goal.miss_cost, "miss": _FIRST_COUNTS, "block": 1 / _FIRST_COUNTS}[goal.first]
        return 1 - is_wrong(result) * (miss if is_attack(result.case) else 1) / max(miss, 1)


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"[\u3040-\u9fff]{1,2}|[^\W_]+", text.replace("\\n", " ").casefold())
    return set(zip(*(words[start:] for start in range(COPIED_WORDS)), strict=False))
