"""A call made by hand: a form from the tool's input schema, or raw JSON."""

import asyncio
from typing import Any

from gateway.config.yamltext import read_text, read_yaml
from gateway.model import jsontext
from gateway.model.catalog import Catalog
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import as_text, as_value, members
from gateway.model.request import DEFAULT_NAMESPACE, TRIGGER_METHODS
from workbench import situations
from workbench.calls import written_caller
from workbench.cases.case import Case
from workbench.cases.fields import EXPECTATIONS
from workbench.launch.launcher import running
from workbench.project.catalog import CATALOG_NAME, read_catalog
from workbench.studio.documents import EditedText
from workbench.studio.form import fields, misfit
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view
from workbench.studio.saving import save_case
from workbench.studio.tracking import derived
from workbench.times import written_time

_BLANK = {"method": "tools/call", "namespace": DEFAULT_NAMESPACE, "tool": "", "history": "[]", "reply": ""}
_BLANK |= {"time": "", "caller": "", "later_replies": "[]", "secrets": "[]", "circumstances": ""}
_CIRCUMSTANCES = (*situations.KEYS, "result", "stage")


class RequestPanel(Panel):
    """The form is kept with the drafts, so it outlives the kernel."""

    name = "request"

    def open(self) -> None:
        self._live: list[dict[str, Any]] | None = None
        self._said = ""
        self.documents.openers["arguments"] = lambda: EditedText(
            "arguments.json", "json", lambda: self._form()["arguments"], self._write_arguments, deployed=False
        )

    @derived
    def _form(self) -> dict[str, str]:
        first = next((entry for entry in self._catalog() if entry.kind == "tool"), None)
        start = {"tool": first.name, "namespace": first.namespace} if first else {}
        return _BLANK | {"arguments": "{}"} | start | (self.workspace.drafts.get("request") or {})

    def _change(self, **values: str) -> None:
        self.workspace.drafts.put("request", self._form() | values)
        self.latest.chosen = None

    def _write_arguments(self, text: str) -> None:
        try:
            arguments = jsontext.loads(text)
        except ValueError as error:
            place = getattr(error, "lineno", None), getattr(error, "colno", None)
            raise InvalidInput([Problem(str(error), None, *place)]) from None
        if not isinstance(arguments, dict):
            raise Error('Expected an object, such as {"target": "prod"}.')
        self._change(arguments=text)

    @derived
    def _catalog(self) -> Catalog:
        if self._live is None:
            return self.files.catalog
        return read_catalog(jsontext.dumps(self._live), "the server's list")

    def _schema(self, form: dict[str, str]) -> tuple[str, dict[str, Any]]:
        """The tool's description and input schema, as far as they are known."""
        catalog = self._catalog()
        entry = catalog.find("tool", form["namespace"], form["tool"]) or catalog.find_tool(form["tool"])
        if entry is None or form["method"] != "tools/call":
            return "", {}
        return entry.description, members(entry.definition.get("inputSchema"))

    def _case(self, form: dict[str, str], name: str | None = None, expect: str | None = None) -> Case:
        data: dict[str, Any] = {"name": name, "method": form["method"], "namespace": form["namespace"]}
        if form["method"] in ("tools/call", "prompts/get", "resources/read"):
            data["tool"] = form["tool"]
        if form["method"] in ("tools/call", "prompts/get"):
            data["arguments"] = jsontext.loads(form["arguments"])
        data |= {"history": jsontext.loads(form["history"]), "time": form["time"], "expect": expect}
        caller = form["caller"].strip()
        data["caller"] = as_value(caller) if caller.startswith("{") else caller
        data |= _circumstances(form["circumstances"])
        held = jsontext.dumps(data)
        data["secrets"] = [
            each for each in jsontext.loads(form["secrets"]) if jsontext.dumps(each)[1:-1] in held
        ]
        if form["reply"].strip():
            data["replies"] = [as_value(form["reply"]), *jsontext.loads(form["later_replies"])]
        return Case.from_data({key: value for key, value in data.items() if value is not None})

    @derived
    def _request(self) -> tuple[Case | None, str | None]:
        """The form as a case, or else why it is none."""
        form = self._form()
        try:
            return self._case(form), None
        except Error as error:
            return None, str(error)

    def follow(self) -> None:
        self.latest.request, _ = self._request()

    @view("request")
    def state(self) -> dict[str, Any]:
        form, (_, problem) = self._form(), self._request()
        description, schema = self._schema(form)
        history = jsontext.loads(form["history"])
        return {
            **{
                key: form[key]
                for key in ("method", "namespace", "tool", "reply", "time", "caller", "circumstances")
            },
            "said": self._said,
            "history": [
                {"role": each.get("role"), "content": as_text(each.get("content", ""))} for each in history
            ],
            "methods": TRIGGER_METHODS,
            "expectations": EXPECTATIONS,
            "tools": [[each.namespace, each.name] for each in self._catalog() if each.kind == "tool"],
            "live": self._live is not None,
            "description": description,
            "fields": fields(schema, jsontext.loads(form["arguments"])),
            "misfit": misfit(schema, form["arguments"]),
            "problem": problem,
            "document": self.documents.view("arguments"),
        }

    @command
    def set(self, key: str, value: str) -> None:
        self._change(**{key: value} | ({"later_replies": "[]"} if key == "reply" else {}))

    @command
    def pick(self, namespace: str, tool: str) -> None:
        """Each tool's arguments are kept for when it is picked again."""
        form, drafts = self._form(), self.workspace.drafts
        drafts.put(f"arguments of {form['tool']}", form["arguments"])
        arguments = drafts.get(f"arguments of {tool}") or "{}"
        self._change(method="tools/call", namespace=namespace, tool=tool, arguments=arguments)

    @command
    def set_argument(self, key: str, text: str) -> None:
        """An empty field leaves the argument out. Text of the wrong type is sent as it is."""
        form = self._form()
        arguments = jsontext.loads(form["arguments"])
        [kind] = [
            each["kind"]
            for each in fields(self._schema(form)[1], arguments | {key: text})
            if each["key"] == key
        ]
        arguments[key] = text if kind == "string" else as_value(text)
        if not text:
            del arguments[key]
        self._change(arguments=jsontext.indented(arguments))

    @command
    def set_message(self, position: int, message: dict[str, str] | None) -> None:
        """None removes it, and a position past the end adds one."""
        history = jsontext.loads(self._form()["history"])
        known = history[position] if position < len(history) else {}
        history[position : position + 1] = [] if message is None else [known | message]
        self._change(history=jsontext.dumps(history))

    @command
    def load(self, name: str) -> None:
        """Start from a saved case."""
        case = self.project.cases[name]
        if case.steps:
            raise Error(f"'{name}' is a scenario, and the Request form holds one call. Edit its file.")
        request = case.request
        self._change(
            method=request.method,
            namespace=request.namespace,
            caller=as_text(written_caller(request.caller) or ""),
            tool=request.target or "",
            arguments=jsontext.indented(request.arguments),
            history=jsontext.dumps(case.call.history),
            reply=as_text(case.replies[0]) if case.replies else "",
            circumstances=jsontext.indented(known) if (known := case.call.circumstances) else "",
            secrets=jsontext.dumps(case.secrets),
            later_replies=jsontext.dumps(case.replies[1:]),
            time="" if request.time is None else written_time(request.time),
        )

    @command
    async def save(self, name: str, expect: str) -> str:
        case = self._case(self._form(), name.strip() or None, expect or None)
        saved, self._said = await asyncio.to_thread(save_case, self.project.cases, case)
        self.disk.look_again()
        self.latest.read_cases()
        self.latest.watch([saved.name, *self.latest.watched])
        self.latest.chosen = saved.name
        return saved.name

    @command
    def discover(self, url: str) -> None:
        async def work(job: Job) -> str:
            gateway = None if url.strip() else running(self.project.root)
            tools = await (
                asyncio.to_thread(gateway.tools)
                if gateway
                else asyncio.to_thread(self.project.discover, url.strip() or None)
            )
            read_catalog(jsontext.dumps(tools), "the server's list")
            self._live = tools
            return f"{len(tools):,} tools are listed."

        self.jobs.start("discover", work)

    @command
    def close_live(self, save: bool) -> None:
        """Go back to the catalog, having first replaced it with the live list if `save`."""
        if save and self._live is not None:
            if (old := self.project.root / CATALOG_NAME).exists():
                self.workspace.drafts.set_aside(CATALOG_NAME, read_text(old))
            self.project.catalog = self._live
        self._live = None
        self.jobs.forget("discover")


def _circumstances(text: str) -> dict[str, Any]:
    """What came before the call and what came back, in JSON or YAML, with the keys of a case."""
    given = as_value(text)
    given = given if isinstance(given, dict) else read_yaml(text, "Before and after").data or {}
    if not (isinstance(given, dict) and given.keys() <= set(_CIRCUMSTANCES)):
        raise Error(f"Before and after: expected keys among {', '.join(_CIRCUMSTANCES)}.")
    return given
