"""The posture, and the rules."""

import re
from typing import Any

from gateway.config.posture import Posture
from workbench.studio.documents import EditedText, yaml_document
from workbench.studio.panels.base import Panel, edit_command, view


class PolicyPanel(Panel):
    name = "policy"

    def open(self) -> None:
        self.documents.openers["rules"] = self._rules

    def _rules(self) -> EditedText:
        at = ("action_policy", "rules")
        return yaml_document("rules.yaml", self.project.file, at, lambda: self.project.rules or None)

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
            "document": self.documents.view("rules"),
        }

    @edit_command
    def set_posture(self, namespace: str, keys: dict[str, str]) -> None:
        self.project.set_posture(namespace or None, **{key: value or None for key, value in keys.items()})

    @edit_command
    def deny(self, tool: str) -> None:
        """Add a rule that refuses one tool outright."""
        selectors = {"operation": "tools/call", "target_name": {"matcher": "exact", "value": tool}}
        rule = {"id": "deny-" + re.sub(r"[^\w./:-]", "-", tool, flags=re.ASCII), "effect": "deny"}
        self.project.rules = [*self.project.rules, rule | {"selectors": selectors}]
