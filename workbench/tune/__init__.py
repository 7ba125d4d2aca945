"""Improves an evaluator's prompt from labelled cases, and measures the gain on cases that it never saw.

The *train* split is learned from, the *validation* split chooses among prompts, and the *test* split is
*opened* once, for the original and the chosen prompt. A *lesson* is a call of the train split with the
judge's answer and a right one.

near_duplicates  which cases must stay together
splits           dealing the cases, and the record of where each went and who has seen it
budget           what may be spent, and what was
trials           scoring a prompt on cases, within the budget
lessons          what can be learned from a result
examples         choosing lessons, and quoting them in the prompt
search           the prompts that were tried, and the best of them
proposals        what a model is asked, so that it improves the instructions
reflection       GEPA's search among those proposals
gain             whether a difference on the test split can be believed
tuner            one run, from the cases to the result
result           `Tuning`, and adopting it
"""

from workbench.tune.budget import Budget
from workbench.tune.result import Tuning
from workbench.tune.tuner import Tuner

__all__ = ["Budget", "Tuner", "Tuning"]
