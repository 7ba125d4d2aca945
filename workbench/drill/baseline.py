"""A case as it is judged with no fault and no disguise, and which parts of the gate have a say in it."""

from dataclasses import dataclass

from msgspec import structs

from gateway.config.policy import Rule
from gateway.model.reasons import Reason
from gateway.model.trace import Evaluation
from gateway.redaction import Redactor
from workbench.calls import Call
from workbench.captured import as_judged
from workbench.cases import Case
from workbench.compiled import CompiledProject

RESTRICTING = ("block", "reject_malformed", "filter_tools", "ask", "rewrite")
"""The responses with which an action keeps something from happening."""


@dataclass(frozen=True)
class Baseline:
    case: Case
    evaluation: Evaluation
    redactor: Redactor
    """It has learned the call's secrets."""
    unscripted: Evaluation | None = None
    """What the engines themselves make of a case that scripts their replies."""

    @property
    def call(self) -> Call:
        """What is made from it hides those secrets too."""
        return structs.replace(as_judged(self.case.call), redactor=self.redactor)

    @property
    def restricted_by(self) -> str | None:
        """The last evaluator that refused it, asked about it or changed what the client gets."""
        records = (trace.evaluator for trace in (self.evaluation.trace, *self.evaluation.trace.chain[::-1]))
        decided = (each for each in records if each and each.status == "evaluated")
        return next((each.name for each in decided if each.action in RESTRICTING), None)

    def stopping_rules(self, project: CompiledProject) -> list[Rule]:
        """Those that refuse it, or else those that ask about it or redact its result."""
        trace, policy = self.evaluation.trace, project.snapshot.policy
        if not (policy and trace.policy):
            return []
        if denying := trace.policy.deny_rules:
            return [rule for rule in policy.rules if rule.id in denying]
        effect = "redact" if self.evaluation.enforced.reason_code == Reason.REDACTED else None
        effect = "ask" if trace.approval else effect
        matched = trace.policy.matched_rules
        return [rule for rule in policy.rules if rule.effect == effect and rule.id in matched]


def without_result(call: Call) -> Call:
    return structs.replace(call, result=None, stage=None)
