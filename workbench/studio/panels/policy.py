"""The posture, and the rules."""

from typing import Any, ClassVar

from gateway.config.posture import Posture
from gateway.model.jsonvalue import members
from gateway.model.trace import PolicyRecord
from workbench.studio.documents import EditedText, yaml_document
from workbench.studio.panels.base import Panel, edit_command, view
from workbench.studio.rule_starts import STARTS, with_rule

_MOST_LISTED = 100


class PolicyPanel(Panel):
    name = "policy"
    wording: ClassVar = {
        r"^governance\.[^:]*: .*disabled_reason.*": 'Fill in "Why it is disabled".',
        r"^governance\.[^:]*: ": "",
    }
    steps: ClassVar = {"set_posture": "Change the posture", "add_rule": "Add a rule for {tool}"}

    def open(self) -> None:
        self.documents.openers["rules"] = self._rules

    def _rules(self) -> EditedText:
        at = ("action_policy", "rules")
        return yaml_document(
            "rules.yaml",
            self.project.file,
            at,
            lambda: self.project.rules or None,
            "To have no rules, write [].",
        )

    @view("policy")
    def state(self) -> dict[str, Any]:
        governance = self.files.config.governance
        triggers = [each.namespace for each in self.files.evaluators.values() if each.namespace]
        namespaces = dict.fromkeys([*governance.namespaces, *triggers, *self.files.catalog.namespaces])
        case = self.latest.case(self.latest.chosen)
        return {
            "postures": {"": governance.default.model_dump()}
            | {
                name: governance.namespaces.get(name, Posture()).model_dump(exclude_unset=True)
                for name in namespaces
            },
            "tool": case.request.target if case and case.request.method == "tools/call" else None,
            "starts": {kind: start.title for kind, start in STARTS.items()},
            "document": self.documents.view("rules"),
        }

    @view("matches")
    def matches(self) -> dict[str, Any]:
        """Each saved rule, and the cases on show that it matches. Those of the chosen case come first."""
        latest, policy = self.latest, self.files.config.action_policy
        records = {name: self._records(name) for name in latest.visible}
        chosen = records.get(latest.chosen, [])
        rules = [
            {
                "id": rule.id,
                "effect": rule.effect,
                "matches": any(rule.id in each.matched_rules for each in chosen),
                "refuses": any(rule.id in each.deny_rules for each in chosen),
                "cases": [
                    self.workspace.redactor.text(name or "the Request form")
                    for name, found in records.items()
                    if any(rule.id in each.matched_rules for each in found)
                ],
            }
            for rule in (policy.rules if policy else ())
        ]
        rules.sort(key=lambda each: (not each["refuses"], not each["matches"], not each["cases"]))
        return {
            "rules": rules[:_MOST_LISTED],
            "total": len(rules),
            "judged": latest.chosen in latest.results and latest.case(latest.chosen) is not None,
            "current": all(map(latest.is_current, latest.visible)),
        }

    def _records(self, case: str | None) -> list[PolicyRecord]:
        """Of a call and its result, or of each step of a scenario."""
        calls = judged.result.calls if (judged := self.latest.results.get(case)) else ()
        traces = (trace for call in calls if call.result for trace in call.result.evaluation.traces)
        return [trace.policy for trace in traces if trace.policy]

    @edit_command
    def set_posture(self, namespace: str, keys: dict[str, str]) -> None:
        self.project.set_posture(namespace or None, **{key: value or None for key, value in keys.items()})

    @edit_command
    def add_rule(self, kind: str, tool: str) -> None:
        """Below the editor's text, as if it had been typed there."""
        shown, listed = self.documents.view("rules"), self.files.catalog.find_tool(tool)
        schema = members(listed.definition, "inputSchema") if listed else {}
        self.documents.edit(shown["key"], with_rule(shown["text"], kind, tool, schema), shown["base"])
