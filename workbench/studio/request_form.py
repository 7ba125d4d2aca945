"""The texts of the Request form as a case, and a case as those texts."""

from typing import Any

from gateway.config.yamltext import read_yaml
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import as_value
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.redaction import Redactor
from workbench import situations
from workbench.cases.case import Case
from workbench.cases.fields import Expectation, ToolList, names
from workbench.cases.substitutes import substituted
from workbench.times import written_time

BLANK = {"method": "tools/call", "namespace": DEFAULT_NAMESPACE, "tool": "", "history": "[]", "reply": ""}
BLANK |= {"time": "", "caller": "", "later_replies": "[]", "secrets": "[]", "circumstances": ""}
BLANK |= {
    "name": "",
    "expect": "",
    "lists": "{}",
    "substituted": "",
    "roles": "",
    "is_copy": "",
    "copy_of": "",
}
WITH_ARGUMENTS = ("tools/call", "prompts/get")
_CIRCUMSTANCES = (*situations.KEYS, "result", "stage")


def case_of(form: dict[str, str]) -> Case:
    """Without a name or a label."""
    data: dict[str, Any] = {"method": form["method"], "namespace": form["namespace"]}
    if form["method"] in ("tools/call", "prompts/get", "resources/read"):
        data["tool"] = form["tool"]
    if form["method"] in WITH_ARGUMENTS:
        data["arguments"] = jsontext.loads(form["arguments"])
    data |= {"history": jsontext.loads(form["history"]), "time": form["time"]}
    data["caller"] = _caller(form["caller"].strip(), form["roles"].strip())
    data |= _circumstances(form["circumstances"])
    held = jsontext.dumps(data)
    data["secrets"] = [each for each in jsontext.loads(form["secrets"]) if jsontext.dumps(each)[1:-1] in held]
    if form["reply"].strip():
        data["replies"] = [_reply(form["reply"]), *jsontext.loads(form["later_replies"])]
    return Case.from_data({key: value for key, value in data.items() if value is not None})


def form_of(name: str, case: Case, redactor: Redactor) -> dict[str, str]:
    """A copy of the saved case. The form is stored and shown as it is, so it gets no secret."""
    call = substituted(case.stored_call, case.knowing(redactor))
    request = call.request
    return {
        "method": request.method,
        "namespace": request.namespace,
        "caller": request.caller.name,
        "roles": _roles_text(request.caller.roles),
        "tool": request.target or "",
        "arguments": jsontext.indented(request.arguments),
        "history": jsontext.dumps(call.history),
        "reply": _reply_text(call.replies[0]) if call.replies else "",
        "circumstances": jsontext.indented(known) if (known := call.circumstances) else "",
        "later_replies": jsontext.dumps(call.replies[1:]),
        "time": "" if request.time is None else written_time(request.time),
        "expect": case.expect if isinstance(case.expect, str) else "",
        "lists": jsontext.dumps(case.expect.to_data() if isinstance(case.expect, ToolList) else {}),
        "substituted": name if call.content != case.stored_call.content else "",
        "is_copy": "yes",
        "copy_of": name,
    }


def expectation_of(form: dict[str, str]) -> Expectation:
    lists = jsontext.loads(form["lists"]) if form["method"] == "tools/list" else {}
    return (
        ToolList(**{key: tuple(tools) for key, tools in lists.items()}) if lists else form["expect"] or None
    )


def _caller(name: str, roles: str) -> Any:
    if name.startswith("{"):
        return as_value(name)
    if roles and not name:
        raise Error("Roles belong to a caller. Fill in Caller's name too.")
    listed = as_value(roles) if roles.startswith("[") else list(names(roles, "caller"))
    return {"name": name, "roles": listed} if roles else name


def _roles_text(roles: tuple[str, ...]) -> str:
    text = ", ".join(roles)
    return text if names(text, "caller") == roles and not text.startswith("[") else jsontext.dumps(roles)


def _reply(text: str) -> Any:
    """JSON, unless reading it as a number would change how it is spelt."""
    value = as_value(text)
    return text if isinstance(value, float) and jsontext.dumps(value) != text.strip() else value


def _reply_text(reply: Any) -> str:
    """A text that looks like JSON goes in quotes, so that it stays a text."""
    return (
        reply
        if isinstance(reply, str) and reply.strip() and _reply(reply) == reply
        else jsontext.dumps(reply)
    )


def _circumstances(text: str) -> dict[str, Any]:
    """What came before the call and what came back, in JSON or YAML, with the keys of a case."""
    given = as_value(text)
    given = given if isinstance(given, dict) else read_yaml(text, "Before and after").data or {}
    if not (isinstance(given, dict) and given.keys() <= set(_CIRCUMSTANCES)):
        raise Error(f"Before and after: expected keys among {', '.join(_CIRCUMSTANCES)}.")
    return given
