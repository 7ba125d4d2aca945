"""A call made by hand: a form from the tool's input schema, or raw JSON."""

import asyncio
from types import MappingProxyType
from typing import Any, Literal

from gateway.config.yamltext import read_text
from gateway.model import jsontext
from gateway.model.catalog import Catalog
from gateway.model.errors import Error, InvalidInput, Problem
from gateway.model.jsonvalue import as_text, as_value, members
from gateway.model.request import TRIGGER_METHODS
from workbench.cases.case import Case
from workbench.cases.fields import EXPECTATIONS, Expectation, ToolList
from workbench.launch.launcher import running
from workbench.project.catalog import CATALOG_NAME, read_catalog
from workbench.studio.documents import EditedText
from workbench.studio.form import fields, misfit, typed_value
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, view
from workbench.studio.request_form import BLANK, WITH_ARGUMENTS, case_of, expectation_of, form_of
from workbench.studio.saving import check_keeps_lists, what_it_expects
from workbench.studio.tracking import derived

_TYPED = (
    "method",
    "namespace",
    "tool",
    "reply",
    "time",
    "caller",
    "roles",
    "circumstances",
    "name",
    "expect",
)
_REPLACED = "requests that were replaced"


class RequestPanel(Panel):
    """The form is kept with the drafts, so it outlives the kernel."""

    name = "request"
    steps = MappingProxyType({"save": "Save a request as a case", "relabel": "Label the case {name}"})
    wording = MappingProxyType(
        {
            r"^tool: name the (\w+)\.( For a curator.*)?$": r"Name the \1, or choose again under Tool.",
            r"^time: ": "Time: ",
            r"^expect: this is about what comes back\..*": (
                "That label is about what comes back. Give a result under Before and after."
            ),
        }
    )

    def open(self) -> None:
        self._live: list[dict[str, Any]] | None = None
        self.documents.openers["arguments"] = lambda: EditedText(
            "arguments.json", "json", lambda: self._form()["arguments"], self._write_arguments, deployed=False
        )

    @derived
    def _form(self) -> dict[str, str]:
        first = next((entry for entry in self._catalog() if entry.kind == "tool"), None)
        start = {"tool": first.name, "namespace": first.namespace} if first else {}
        return BLANK | {"arguments": "{}"} | start | (self.workspace.drafts.get("request") or {})

    def _change(self, **values: str) -> None:
        self.workspace.drafts.put("request", self._form() | {"is_copy": ""} | values)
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

    def _case(self, form: dict[str, str]) -> Case:
        if form["method"] in WITH_ARGUMENTS:
            document = self.documents.view("arguments")
            if document["theirs"] is not None:
                raise Error("Under Arguments, choose which text to keep.")
            if not document["saved"]:
                raise Error("The text under Arguments is not valid yet. Mend it, or press Revert.")
        return case_of(form)

    @derived
    def _request(self) -> tuple[Case | None, str | None]:
        """The form as a case, or else why it is none."""
        form = self._form()
        try:
            return self._case(form), None
        except Error as error:
            return None, self.workspace.explain(error)

    def follow(self) -> None:
        self.latest.request, _ = self._request()

    @derived
    def _by_call(self) -> dict[str, Case]:
        return {case.digest: case for case in self.latest.cases.values()}

    def _known(self) -> Case | None:
        """The saved case that makes the form's call. Of several, the one that was copied."""
        if not (case := self._request()[0]):
            return None
        copied = self.latest.cases.get(self._form()["copy_of"])
        return copied if copied and copied.digest == case.digest else self._by_call().get(case.digest)

    @view("request")
    def state(self) -> dict[str, Any]:
        form, (_, problem) = self._form(), self._request()
        description, schema = self._schema(form)
        history, known = jsontext.loads(form["history"]), self._known()
        return {
            **{key: form[key] for key in _TYPED},
            "history": [
                {"role": each.get("role"), "content": as_text(each.get("content") or "")} for each in history
            ],
            "lists": jsontext.loads(form["lists"]),
            "substituted": form["substituted"],
            "can_go_back": bool(self._earlier()),
            "known": known and self._shown(known, expectation_of(form)),
            "methods": TRIGGER_METHODS,
            "expectations": EXPECTATIONS,
            "callers": [[name, list(each.roles)] for name, each in self.files.settings.callers.items()],
            "tools": [[each.namespace, each.name] for each in self._catalog() if each.kind == "tool"],
            "live": self._live is not None,
            "description": description,
            "fields": fields(schema, jsontext.loads(form["arguments"])),
            "misfit": misfit(schema, form["arguments"]),
            "problem": problem,
            "document": self.documents.view("arguments"),
        }

    def _shown(self, known: Case, wanted: Expectation) -> dict[str, Any]:
        return {
            "name": known.name,
            "has": what_it_expects(known),
            "differs": bool(wanted) and _in_order(wanted) != _in_order(known.expect),
        }

    @command
    def set(self, key: str, value: str) -> None:
        self._change(**{key: value} | ({"later_replies": "[]"} if key == "reply" else {}))

    @command
    def pick_caller(self, name: str) -> None:
        """One of workbench.toml, which has its roles from there."""
        self._change(caller=name, roles="")

    @command
    def set_list(self, tool: str, to: Literal["include", "exclude", ""]) -> None:
        """Whether a curator must keep that tool, must leave it out, or may do either."""
        lists = jsontext.loads(self._form()["lists"])
        lists = {key: [each for each in lists.get(key, ()) if each != tool] for key in ("include", "exclude")}
        if to:
            lists[to].append(tool)
        self._change(lists=jsontext.dumps({key: tools for key, tools in lists.items() if tools}))

    @command
    def pick(self, namespace: str, tool: str) -> None:
        """Each tool's arguments are kept for when it is picked again."""
        form, drafts = self._form(), self.workspace.drafts
        if tool != form["tool"]:
            self._check_arguments_are_kept()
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
        arguments[key] = typed_value(kind, text)
        if not text:
            del arguments[key]
        self._change(arguments=jsontext.indented(arguments))

    @command
    def set_message(self, position: int, message: dict[str, Any] | None) -> None:
        """None removes it, and a position past the end adds one."""
        history = jsontext.loads(self._form()["history"])
        known = history[position] if position < len(history) else {}
        if message and isinstance(known.get("content"), list) and "content" in message:
            parts = as_value(message["content"])  # A list of parts is shown, and edited, as JSON.
            message = message | ({"content": parts} if isinstance(parts, list) else {})
        history[position : position + 1] = [] if message is None else [known | message]
        self._change(history=jsontext.dumps(history))

    @command
    def load(self, name: str) -> None:
        """Start from a saved case."""
        case = self.project.cases[name]
        if case.steps:
            raise Error(f"'{name}' is a scenario, and the Request form holds one call. Edit its file.")
        self._replace(form_of(name, case, self.workspace.redactor), [*self._unsaved(), *self._earlier()])

    def _replace(self, form: dict[str, str], earlier: list[dict[str, str]]) -> None:
        self._check_arguments_are_kept()
        self.workspace.drafts.put(_REPLACED, earlier or None)
        self._change(**BLANK | form)

    def _check_arguments_are_kept(self) -> None:
        """The form holds only valid ones, so others could not go with their tool or their request."""
        if not self.documents.view("arguments")["saved"]:
            raise Error(
                f"Nothing was changed: under Request, the Arguments of {self._form()['tool']} are not valid "
                "yet. Mend them, or press Revert."
            )

    def _earlier(self) -> list[dict[str, str]]:
        """The unsaved requests that copied cases replaced, from the latest."""
        return [each for each in self.workspace.drafts.get(_REPLACED) or () if each != self._form()]

    def _unsaved(self) -> list[dict[str, str]]:
        """The form, if it holds work that no case does."""
        form, known = self._form(), self._known()
        if form["is_copy"] or not self.workspace.drafts.get("request"):
            return []
        return [] if known and not self._shown(known, expectation_of(form))["differs"] else [form]

    @command
    def go_back(self) -> None:
        """To each of the earlier requests in turn."""
        if earlier := self._earlier():
            self._replace(earlier[0], [*earlier[1:], *self._unsaved()])

    def _labelled(self) -> Case:
        form = self._form()
        return self._case(form).replace(name=form["name"].strip() or None, expect=expectation_of(form))

    @command
    async def save(self) -> str:
        """It only ever adds a case."""
        case = self._labelled()
        if known := self._known():
            raise Error(f"Nothing was saved: this call is already the case {known.name}.")
        if self._form()["name"].strip() in self.files.cases:
            raise Error(f"Another case is named {case.name}. Choose another name.")
        saved = await asyncio.to_thread(self.project.cases.add, case)
        self._change(name="")
        self.latest.read_cases()
        self.latest.watch([saved.name, *self.latest.watched])
        self.latest.chosen = saved.name
        return saved.name

    @command
    def relabel(self, name: str) -> None:
        """Give the form's label to the case that makes this call."""
        wanted = self._labelled().expect
        if not ((known := self._known()) and known.name == name):
            raise Error(f"Nothing was changed: the case {name} no longer makes this call.")
        check_keeps_lists(known, wanted)
        self.project.cases.label(known, wanted)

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


def _in_order(expect: Expectation) -> object:
    return (sorted(expect.include), sorted(expect.exclude)) if isinstance(expect, ToolList) else expect
