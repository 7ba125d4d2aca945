"""A running gateway, as a notebook holds it."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import quote

import httpx

from gateway import environment
from gateway.config.tools_file import Listing
from gateway.model import jsontext
from gateway.model.caller import KEY_HEADER, REFUSALS_HEADER
from gateway.model.catalog import Kind
from gateway.model.errors import Error
from gateway.model.pins import Pins
from gateway.model.request import DEFAULT_NAMESPACE
from gateway.model.trace import Note
from workbench import bridge
from workbench.agents.connecting import recipe_for
from workbench.agents.recipe import Recipe
from workbench.build.progress import Progress
from workbench.calls import Call
from workbench.captured import as_judged
from workbench.client import Client
from workbench.compiled import compile_project
from workbench.display import Shown, printable
from workbench.display.approvals import Approval, Approvals
from workbench.display.definition_changes import DefinitionChanges
from workbench.launch import traffic
from workbench.launch.accepted_pins import save_pins
from workbench.launch.hub import LOGIN, LOGIN_VARIABLE, Hub
from workbench.launch.options import Options
from workbench.launch.process import Child, log_end
from workbench.launch.reload_pause import pause_mark, refuse_edits_since
from workbench.launch.source_diff import source_diff
from workbench.launch.timeline import Timeline
from workbench.launch.traffic import Observed, Sent, Traffic
from workbench.project.catalog import shown_entry
from workbench.project.files import ProjectFiles

if TYPE_CHECKING:
    from workbench.cases import Case
    from workbench.cases.folder import CaseFolder

_UNSCRIPTED = Note("hint", "The call's scripted reply was not used: a running gateway asks its own engine.")
_UNSET = re.compile(r"(\w+)(?:, which)? is not set\. Export it")


class ClientConfig(dict[str, Any]):
    """Shows as JSON, ready to paste."""

    def __repr__(self) -> str:
        return json.dumps(self, indent=2)


class Text(str):
    """Shows as itself, not in quotes."""

    def __repr__(self) -> str:
        return printable(self)


class Overview(NamedTuple):
    revision: int | None
    gate_sha256: str
    evaluators: list[str]
    stand_in: bool
    servers: list[dict[str, Any]]
    drift: list[str]
    """From the files. What the servers have changed is in `Gateway.changes`."""
    overrides_files: bool
    """Whether a rollback or a hot update is in force."""
    reloads: bool


class Gateway(Shown):
    """It runs until `close`, the project's next launch, or the end of this process."""

    template = "gateway"

    def __init__(
        self,
        project: ProjectFiles,
        options: Options,
        child: Child,
        ports: dict[str, int],
        hub: Hub | None,
        approver_key: str,
        given_servers: list[str],
    ) -> None:
        self.project = project
        self.options = options
        self.pid = child.pid
        self.hub = hub
        self.given_servers = given_servers
        """The names of those that its launch added to the project's own."""
        self._child = child
        self._ports = ports
        self._client = Client(self.management_url, options.token)
        self._client.use_approver_key(approver_key)
        # The gateway bounds a call's time. Plain HTTP needs no certificates, which are slow to load.
        self._http = httpx.Client(trust_env=False, timeout=None, verify=False)
        self._traffic = Traffic()
        self._fetching = threading.Lock()

    # Where it is

    def _url(self, listener: str, public: bool = False) -> str:
        port = self._ports[listener]
        return self.hub.url(port) if public and self.hub else f"http://127.0.0.1:{port}"

    def mcp_url(self, namespace: str = DEFAULT_NAMESPACE, *, public: bool = False) -> str:
        """On loopback, or with `public`, through the Jupyter server if there is a hub."""
        return f"{self._url('mcp', public)}/{quote(namespace, safe='')}/mcp"

    @property
    def inference_url(self) -> str:
        """The base URL for an OpenAI client."""
        return f"{self._url('inference')}/v1"

    @property
    def public_inference_url(self) -> str:
        """`inference_url`, through the Jupyter server if there is a hub."""
        return f"{self._url('inference', public=True)}/v1"

    @property
    def management_url(self) -> str:
        return self._url("management")

    def client_config(self, namespace: str | None = None, *, public: bool = True) -> ClientConfig:
        """An `mcpServers` object with an entry for each namespace that has tools or a trigger."""
        name = self.project.root.name
        headers = dict(LOGIN) if public and self.hub else {}
        if self.callers():
            headers[KEY_HEADER] = "YOUR_CALLER_KEY"
        login = {"headers": headers} if headers else {}
        servers = {
            name if each == DEFAULT_NAMESPACE else f"{name}-{each}": {
                "type": "http",
                "url": self.mcp_url(each, public=public),
                **login,
            }
            for each in ([namespace] if namespace else self.namespaces())
        }
        return ClientConfig(mcpServers=servers)

    def connect(
        self,
        agent: str,
        *,
        caller: str | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        name: str | None = None,
        key_variable: str | None = None,
        model: bool = True,
        public: bool = True,
    ) -> Recipe:
        """The set-up of an agent such as "claude-code", as `workbench connect` prints it.

        Its `install()` writes it on this machine. Without `model`, the agent's model is left as it is.
        """
        hub = self.hub if public else None
        return recipe_for(
            agent,
            self.project.settings,
            self.mcp_url(namespace, public=public),
            self.inference_url if model and not hub else None,
            caller=caller,
            key_variable=key_variable,
            name=name,
            login={"Authorization": LOGIN_VARIABLE} if hub else None,
            notes=hub.notes if hub else (),
        )

    def namespaces(self) -> list[str]:
        """Those that have tools or a trigger."""
        served = [forward.get("namespace") for forward in self.api.forwards()]
        judged = [evaluator["trigger"].get("namespace") for evaluator in self.api.evaluators()]
        return list(dict.fromkeys(filter(None, [*served, *judged]))) or [DEFAULT_NAMESPACE]

    # Calls

    def send(self, call: Call) -> Sent:
        """Post the call as an MCP client would. If it is let through, the upstream really runs it.

        Its history holds for this call alone.
        """
        call = getattr(call, "call", call)  # A case, or a call from `traffic`.
        if not isinstance(call, Call):
            raise Error("Expected a sample request, such as wb.call('restart-database', {'target': 'prod'}).")
        call = as_judged(call)
        request = call.request
        sample = self.api.request("POST", "launch/samples", traffic.announcement(call))
        message = traffic.as_message(request)
        headers = {
            "content-type": "application/json",
            "accept": "application/json",
            "x-request-id": sample["id"],
            KEY_HEADER: sample["key"],
            REFUSALS_HEADER: "errors",  # So that `received` is only ever the upstream's.
        }
        try:
            url = self.mcp_url(request.namespace)
            response = jsontext.loads(
                self._http.post(url, content=jsontext.encode(message), headers=headers).content
            )
        except (httpx.HTTPError, ValueError) as error:
            raise Error(f"The gateway gave no answer ({type(error).__name__}). See logs().") from None
        sent = Sent(self.api.request("POST", f"launch/samples/{sample['id']}", response))
        if call.replies:
            sent.trace.notes.append(_UNSCRIPTED)
        return sent

    @property
    def traffic(self) -> Traffic:
        """The latest calls of every client, redacted."""
        with self._fetching:
            if self.alive:
                self._traffic = self._traffic.renewed(self.api)
            return self._traffic

    def timeline(self, of: Observed | str | None = None) -> Timeline:
        """A conversation's messages and calls in their order, redacted. `of` is as for `save_scenario`."""
        return Timeline(self.api.request("GET", "launch/timeline", **_conversation_of(of)))

    def save_scenario(
        self,
        of: Observed | str | None = None,
        *,
        name: str | None = None,
        label: bool = False,
        tags: Iterable[str] | str = (),
        file: str = "cases.yaml",
        keep_secrets: bool = False,
    ) -> "Case":
        """Save a whole conversation among the project's cases: that of a call in `traffic`, or of an id.

        By default it is the latest call's. With `label`, each step expects what the gateway decided.
        """
        from workbench.launch.saving import live_scenario

        which = _conversation_of(of)
        case = live_scenario(self.api, self.project, which, label=label, keep_secrets=keep_secrets)
        cases: CaseFolder = self.project.cases  # type: ignore[attr-defined]
        return cases.add(case, name=name, tags=tags, file=file)

    def watch(self, callback: Callable[[Observed], object]) -> Callable[[], None]:
        """Call back, on a thread, with each call from now on. Returns the function that stops it."""
        return traffic.watch(self.api, callback)

    def tools(self, namespace: str | None = None) -> list[dict[str, Any]]:
        """The MCP definitions that the servers offer, before any curator. They suit `project.catalog`."""
        listed: dict[Kind, Any] = {
            "tool": self._discovered(),
            "resource": self.api.request("GET", "resources"),
        }
        entries = [shown_entry(kind, each) for kind in listed for each in listed[kind]]
        return Listing.of([entry for entry in entries if namespace in (None, entry.namespace)])

    def _discovered(self) -> list[dict[str, Any]]:
        return [tool for tool in self.api.tools() if "copiedFrom" not in tool]

    def changes(self) -> DefinitionChanges:
        """What the servers have changed in their tools, prompts and instructions, and nobody has accepted."""
        return DefinitionChanges(self.api.definition_changes())

    def accept(self, *changes: Mapping[str, Any] | str, save: bool = False) -> int | None:
        """Accept these very definitions, given as items of `changes()` or by id: all of them, or none.

        Returns the id of the revision that holds the new pins, if pinned tools were among them. With
        `save`, those pins also go into `tools.json`, so that the next deploy keeps them.
        """
        if not changes or not all(isinstance(each, Mapping | str) for each in changes):
            raise Error("Name what to accept: `seen = gateway.changes()`, then `gateway.accept(*seen)`.")
        ids = [each if isinstance(each, str) else each["id"] for each in changes]
        answer = self.api.accept_changes(ids)
        revision: int | None = answer["revision"]
        if save and revision:
            pinned = self.api.request("GET", f"gate/revisions/{revision}")["gate"]["pins"]
            save_pins(self.project, Pins.unpack(self.api.component(pinned)), answer["accepted"])
        return revision

    # Approvals

    def approvals(self, status: str = "pending") -> Approvals:
        """Those of this status, or `all`, oldest first, each with its exact call."""
        return Approvals(Approval(self.api.approval(each["id"])) for each in self.api.approvals(status))

    def approval(self, approval: Mapping[str, Any] | str, *, reveal: bool = False) -> Approval:
        """With `reveal`, what looks like a secret is shown too. A notebook saves what a cell shows."""
        return Approval(self.api.approval(_id_of(approval), reveal))

    def approve(self, approval: Mapping[str, Any] | str, *, accept_hidden: bool = False) -> None:
        """Let this very call run once. It is given as an item of `approvals()`, or by its id."""
        self.api.approve(_id_of(approval), accept_hidden)

    def deny(self, approval: Mapping[str, Any] | str) -> None:
        self.api.deny(_id_of(approval))

    # Callers and their marks

    def callers(self) -> list[dict[str, Any]]:
        """Those in force, each with its `name`, `roles` and `namespaces`. OIDC's are one, named `oidc:*`."""
        return list(self._launch()["callers"])

    def marks(self) -> list[dict[str, Any]]:
        """Each conversation, session or caller that has any, with its `caller`, `holder` and `marks`."""
        return list(self.api.marks())

    def clear_marks(self, *marked: Mapping[str, Any]) -> None:
        """Take all the marks off these items of `marks()`."""
        if not all(isinstance(each, Mapping) and {"holder", "caller"} <= each.keys() for each in marked):
            raise Error(
                "Name what to clear by items of `gateway.marks()`: `gateway.clear_marks(*gateway.marks())`."
            )
        for each in marked:
            self.api.clear_marks(each["holder"], each["caller"])

    # Revisions

    @property
    def reloads(self) -> bool:
        """Whether an edit saved now is applied. After an edit in the Studio, none is until `deploy`."""
        return self.options.reload and self.alive and not self._launch()["paused"]

    def drift(self) -> list[str]:
        """In sentences, how what runs differs from the files, and what `changes` holds."""
        return list(map(_with_late_variable, self.api.request("GET", "management/drift")))

    def deploy(self, progress: Progress | None = None) -> int | None:
        """Build and apply the files, even over a rollback, and return the active revision's id.

        If they are broken, this raises Error and the gateway goes on as it was.
        """
        mark = pause_mark(self.project.root)
        bridge.wait(compile_project(self.project, progress=progress))
        refuse_edits_since(mark, self.project.root)
        if problems := self.api.reload(force=True)["problems"]:
            raise Error("\n".join(map(_with_late_variable, problems)))
        return self.revision

    @property
    def revision(self) -> int | None:
        """The id of the active revision."""
        revision: int | None = self.api.status()["revision_id"]
        return revision

    @property
    def gate_sha256(self) -> str:
        """The hash of all that decides. A test report and an export of the same gate show it too."""
        return str(self.api.request("GET", "gate")["gate_sha256"])

    def revisions(self) -> list[dict[str, Any]]:
        """Newest first."""
        return list(self.api.revisions())

    def revision_diff(self, revision: int | None = None) -> Text:
        """What rolling back to it would change, as a diff of source. By default, what `deploy` would."""
        return Text(source_diff(self.api, self.project, revision))

    def rollback(self, revision: int) -> int:
        """Run the whole gate of an earlier revision, under the returned id. No file changes."""
        return int(self.api.rollback(revision)["revision"]["id"])

    # Its life

    @property
    def alive(self) -> bool:
        return self._child.alive

    @property
    def ending(self) -> str | None:
        """How it ended: stopped here, stopped by another, or crashed. None while it runs."""
        return self._child.ending

    @property
    def has_crashed(self) -> bool:
        return self._child.has_crashed

    @property
    def api(self) -> Client:
        """The whole management API, with this launch's token and approver's key."""
        if not self.alive:
            stopped = f"This gateway is not running. {self.ending} Run project.serve() again."
            raise Error(f"{stopped}\n{self._child.final_output()}".strip())
        return self._client

    def _launch(self) -> dict[str, Any]:
        return dict(self.api.request("GET", "launch/status"))

    def overview(self) -> Overview:
        launch, tools = self._launch(), [tool["forwardId"] for tool in self._discovered()]
        servers = [
            each | {"tools": tools.count(each["name"]), "given": each["name"] in self.given_servers}
            for each in self.api.forwards()
        ]
        return Overview(
            launch["revision"],
            launch["gate_sha256"],
            launch["evaluators"],
            launch["stand_in"],
            servers,
            list(map(_with_late_variable, self.api.request("GET", "launch/file-drift"))),
            launch["overrides_files"],
            self.options.reload and not launch["paused"],
        )

    def logs(self, lines: int = 200) -> Text:
        """The end of the log of the project's latest launch. After a crash, the last output follows."""
        last_output = self._child.final_output() if self._child.has_crashed else ""
        return Text(f"{log_end(self.project.root, lines)}\n{last_output}".strip("\n"))

    def close(self) -> None:
        """Stop it and its stdio servers. `traffic` and `logs` can still be read."""
        with suppress(Error):
            _ = self.traffic
        self.stop()

    def stop(self) -> None:
        """`close`, without fetching the last calls first."""
        self._child.stop()
        self._client.close()
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def _with_late_variable(problem: str) -> str:
    """A gateway has the variables of its launch, so it may miss one that is set here by now."""
    if (unset := _UNSET.search(problem)) and environment.referenced_value(unset[1]):
        return f"The files use {unset[1]}, which was set after the gateway started. Launch it again."
    return problem


def _conversation_of(of: Observed | str | None) -> dict[str, Any]:
    if not isinstance(of, Observed | str | None):
        raise Error("Name the conversation by its id, or by one of its calls in `gateway.traffic`.")
    return {"call": of.number} if isinstance(of, Observed) else {"conversation": of}


def _id_of(approval: Mapping[str, Any] | str) -> str:
    id = approval.get("id") if isinstance(approval, Mapping) else approval
    if not isinstance(id, str):
        raise Error("Name one approval, by its id or as an item of `gateway.approvals()`.")
    return id
