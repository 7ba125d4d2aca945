"""A first rule of each kind, as text for the rules editor."""

import re
from collections.abc import Collection, Mapping
from itertools import count
from typing import Any, NamedTuple

from gateway.config.yamltext import read_yaml
from gateway.model.globs import escaped
from gateway.model.jsonvalue import members
from workbench import yamledit


class Start(NamedTuple):
    title: str
    stem: str
    """Of its id."""
    text: str
    argument: str = ""
    """A pattern for the argument that it reads, which is tried on each one's name and type."""


def _check(title: str, stem: str, about: str, argument: str, operator: str, value: str) -> Start:
    text = f"""\
# {about}
# A missing or unclear value is refused too.
- id: $id
  effect: deny
  selectors: {{tools: $tools}}
  predicates:
    - pointer: $pointer
      operator: {operator}
      value: {value}
"""
    return Start(title, stem, text, argument)


_NUMBER = r"amount| (number|integer)$"

STARTS = {
    "allow": Start("Allow it", "allow", "- id: $id\n  effect: allow\n  selectors: {tools: $tools}\n"),
    "deny": Start(
        "Deny it",
        "deny",
        "- id: $id\n  effect: deny\n  selectors: {operation: tools/call, target_name: $name}\n",
    ),
    "ask": Start(
        "Ask a person first",
        "ask",
        """\
- id: $id
  effect: ask
  selectors: {tools: $tools}
  message: This needs a person's approval.
""",
    ),
    "limit": Start(
        "Limit how often it is called",
        "limit",
        """\
- id: $id
  effect: limit
  selectors: {tools: $tools}
  limit: {calls: 5, seconds: 60, per: caller}
""",
    ),
    "budget": Start(
        "Limit the sum of an argument",
        "budget",
        """\
- id: $id
  effect: limit
  selectors: {tools: $tools}
  limit: {sum: $pointer, total: 1000, seconds: 86400}
""",
        _NUMBER,
    ),
    "mark": Start(
        "Mark the conversation as untrusted",
        "mark",
        """\
# A mark does nothing until another rule selects it.
- id: $id
  effect: mark
  mark: untrusted
  selectors: {tools: $tools}
""",
    ),
    "marked": Start(
        "Deny it in a marked conversation",
        "if-marked-deny",
        "- id: $id\n  effect: deny\n  selectors: {tools: $tools, marks: [untrusted]}\n",
    ),
    "role": Start(
        "Deny it to callers without a role",
        "role-for",
        "- id: $id\n  effect: deny\n  selectors: {tools: $tools, not_roles: [admin]}\n",
    ),
    "redact": Start(
        "Redact secrets in its results",
        "redact",
        """\
# Only a case that has a result shows what it does.
- id: $id
  effect: redact
  selectors: {tools: $tools}
  redact: {credentials: true, patterns: []}
""",
    ),
    "number": _check(
        "Deny a number above a bound", "cap", "The bound itself passes.", _NUMBER, "greater_than", "500"
    ),
    "pattern": _check(
        "Deny text that fits a pattern",
        "pattern",
        "RE2 syntax.",
        r"sql|query| string$",
        "matches",
        r"'(?i)\bdrop\b'",
    ),
    "path": _check(
        "Keep a path inside a folder",
        "folder",
        "Links are the server's job.",
        "path|file|dir",
        "not_path_inside",
        "/srv/project",
    ),
    "mail": _check(
        "Keep mail inside a domain",
        "mail",
        "Check cc and bcc as well.",
        "^to |recipient|mail",
        "not_mail_domain",
        "example.com",
    ),
    "url": _check(
        "Keep a URL inside a domain",
        "url",
        "Redirects are not seen.",
        "url|link",
        "not_url_domain",
        "example.com",
    ),
}


def with_rule(text: str, kind: str, tool: str, schema: Mapping[str, Any]) -> str:
    """The rules' text with one more. `schema` is the tool's input schema."""
    start = STARTS[kind]
    values = {
        "id": _free_id(start.stem, tool, re.findall(r"""\bid["']?:\s*["']?([\w./:-]+)""", text)),
        "tools": _inline([re.sub(r"([{}\[\]|^$,])", r"\\\1", escaped(tool))]),
        "name": _inline({"matcher": "exact", "value": tool}),
        "pointer": _inline([f"/arguments/{_argument(start, schema)}"])[1:-1],
    }
    rule = re.sub(r"\$(\w+)", lambda found: values[found[1]], start.text)
    lines = text.rstrip().split("\n")
    first = next(filter(yamledit.is_content, lines), "")
    if first.lstrip().startswith("["):  # Nothing can be written below a list in brackets.
        return yamledit.rewrite(text, [*read_yaml(text).data, *read_yaml(rule).data])
    margin = " " * yamledit.indent_of(first)
    return "\n".join([*lines, *(margin + line for line in rule.splitlines()), ""]).lstrip("\n")


def _inline(value: Any) -> str:
    return yamledit.dump(value, flow=True).strip()


def _free_id(stem: str, tool: str, taken: Collection[str]) -> str:
    name = f"{stem}-" + re.sub(r"[^\w./-]+", "-", tool, flags=re.ASCII).strip("-")
    return next(each for n in count(1) if (each := f"{name}-{n}" if n > 1 else name) not in taken)


def _argument(start: Start, schema: Mapping[str, Any]) -> str:
    """As a step of a JSON pointer."""
    arguments = {
        key: members(about).get("type") for key, about in members(dict(schema), "properties").items()
    }
    fitting = (
        key
        for pattern in re.split(r"\|(?![^(]*\))", start.argument)
        for key, kind in arguments.items()
        if re.search(pattern, f"{key} {kind}", re.IGNORECASE)
    )
    return next(fitting, "ARGUMENT").replace("~", "~0").replace("/", "~1")
