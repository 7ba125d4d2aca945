"""Approvals, as a notebook and the command line show them. The gateway has escaped their text."""

from typing import Any

from workbench.display import printable


class Approval(dict[str, Any]):
    """As the management API gives it. The cautions come last, where a long call cannot scroll them away."""

    def __repr__(self) -> str:
        answered = f", answered by {self['answered_by']}" if self["answered_by"] else ""
        lines = [
            f"{self['id']} is {self['status']}{answered}. Its time ends at {self['expires_at']}.",
            self["call"],
            f"Call          {self['method']} {self['target']} in {self['namespace']}",
            f"Caller        {caller_of(self)}",
            f"Conversation  {', '.join(self['conversations']) or '(none)'}",
            f"Bound to      {self['bound_to']}",
            *(f"Why           {reason}" for reason in self["reasons"]),
            *(f"Take care     {caution}" for caution in self["cautions"]),
        ]
        return printable("\n".join(lines))


class Approvals(list[Approval]):
    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self)) or "There are no such approvals."


def what_follows(approved: dict[str, Any]) -> str:
    """An approval runs nothing by itself, and the gateway does not say whether the agent is still there."""
    return (
        "The call runs only if its agent is still waiting, "
        f"or makes it again in the same conversation before {approved['expires_at']}."
    )


def caller_of(row: dict[str, Any]) -> str:
    roles = f" ({', '.join(row['roles'])})" if row.get("roles") else ""
    return f"{row['caller'] or '(anonymous)'}{roles}"
