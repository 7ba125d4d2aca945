"""The catalog as a gateway on the project's files would have it.

Labels and namespaces belong to servers, so the files that declare those outrank `tools.json`.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from gateway.config import Config, Settings
from gateway.config.client_file import ClientEntry, read_client_file
from gateway.config.policy import ActionPolicy
from gateway.config.tools_file import CATALOG_NAME, read_entries
from gateway.config.yamltext import read_text
from gateway.model.catalog import Catalog, Entry, Kind, name_prefix
from gateway.model.clashes import named
from gateway.model.errors import Error
from gateway.model.request import Output, Request
from gateway.pipeline import screen
from gateway.pipeline.pins import withholds
from gateway.policy.reads import governed_by_rules
from gateway.policy.rules import covers, holds, holds_if_declared, matching_rules, selecting_rules, selects
from gateway.snapshot import Snapshot

_RENEW = f"Renew {CATALOG_NAME} with `workbench tools save`, or `project.catalog = project.discover()`."

_latest: "tuple[object, ServedCatalog] | None" = None
"""With what it was made from. Every run asks for one, and placing thousands of tools takes a while."""


class Server(NamedTuple):
    name: str
    namespace: str
    labels: dict[str, str]


class ServedCatalog(Catalog):
    def __init__(
        self, tools: list[Entry], resources: list[Entry] | None, servers: list[Server], snapshot: Snapshot
    ) -> None:
        self._servers = {server.name: server for server in servers}
        self._lists_resources = resources is not None
        listed = [*tools, *(resources or ())]
        self._named = {entry.forward for entry in listed}
        self._has_labels = any(entry.labels for entry in listed)
        self._unsure: dict[tuple[str, str, str], list[Server]] = {}
        rank = {name: position for position, name in enumerate(self._servers)}
        entries = sorted(map(self._placed, listed), key=lambda each: rank.get(each.forward or "", len(rank)))
        namespaces = {server.name: server.namespace for server in servers}
        if pins := snapshot.pins:  # They differ from the file only if they are a running gateway's.
            placed = Catalog(named(map(pins.check, entries), namespaces, pins.claims(namespaces)).entries)
            placed = placed.withholding(partial(withholds, snapshot))
        else:
            placed = Catalog(named(entries, namespaces).entries)
        super().__init__(placed, pins.names if pins else None, withheld=placed.withheld)

    @property
    def tools(self) -> list[Entry]:
        return [entry for entry in self if entry.kind == "tool"]

    def lists_every_tool(self, namespace: str) -> bool:
        """Whether each server that the files put there has its tools in tools.json."""
        listed = {entry.forward for entry in (*self.entries("tool", namespace), *self.withheld)}
        return all(server.name in listed for server in self._in(namespace))

    def presumed(self, kind: str, namespace: str, key: str) -> Entry | None:
        if held := super().presumed(kind, namespace, key):
            return held
        if server := self._named_in(kind, namespace, key):
            own = key.removeprefix(name_prefix(server.name))
            return _offered(server, "tool" if kind == "tool" else "prompt", own).qualified()
        servers = self._unlisted(kind, namespace) if kind != "prompt" else []
        return _offered(servers[0], "tool" if kind == "tool" else "resource", key) if servers else None

    def doubt(self, request: Request, snapshot: Snapshot) -> str | None:
        """Why the files do not say which rules and triggers match the request, if they do not."""
        if request.method == "tools/call":
            place = "tool", request.namespace, request.target or ""
            if place not in self._unsure and self.find(*place):
                return None
        if self._lacks_shown_tool(request, snapshot):
            return f"the judge is shown the tool's definition, and {CATALOG_NAME} does not list it. {_RENEW}"
        if not self._servers or not (
            snapshot.policy or any(each.definition.trigger.labels for each in snapshot.evaluators)
        ):
            return None
        return next(filter(None, (self._doubt(each, snapshot) for each in governed_by_rules(request))), None)

    def _lacks_shown_tool(self, request: Request, snapshot: Snapshot) -> bool:
        showing = [each.definition.trigger for each in snapshot.evaluators if each.definition.shows_tool]
        place = "tool", request.namespace, request.target or ""
        if not showing or self.find(*place) or super().presumed(*place):
            return False
        # Its labels are unknown, and its result may be judged after it.
        widened = (each.model_copy(update={"labels": None, "stage": None}) for each in showing)
        return any(each.matches(request, ()) for each in widened) and not screen(request, snapshot, self)

    def _doubt(self, request: Request, snapshot: Snapshot) -> str | None:
        policy = snapshot.policy or ActionPolicy()
        kind: Kind = "resource" if request.method == "resources/read" else "tool"
        place = kind, request.namespace, request.target or ""
        if request.method == "prompts/get" or (kind == "resource" and self.reached_by(*place[1:])):
            return None
        entry = self.find(*place)
        if not entry and super().presumed(*place):
            return None  # It is held, whatever the rules say.
        if not entry and self._named_in(*place):
            return f"it is named as after a clash, and {CATALOG_NAME} does not list it. {_RENEW}"
        servers = self._unsure.get(place, []) if entry else self._unlisted(kind, request.namespace)
        if servers and kind == "resource" and not entry and any(_on_resource_names(policy, request)):
            return f"a rule selects resources by name, and {CATALOG_NAME} does not list this one. {_RENEW}"
        if kind == "tool" and not entry and any(_needs_schema(policy, request, each) for each in servers):
            return f"a deny rule depends on the tool's schema, and {CATALOG_NAME} does not list it. {_RENEW}"
        if len(servers) < 2:
            return None
        entry = entry or _offered(servers[0], kind, place[2])
        verdicts = {
            _what_applies(request, replace(entry, labels=it.labels), snapshot, policy) for it in servers
        }
        if len(verdicts) == 1:
            return None
        return (
            f"the rules depend on its server's labels, and {CATALOG_NAME} does not name that server. {_RENEW}"
        )

    def _placed(self, entry: Entry) -> Entry:
        if entry.forward:
            # One that the files do not declare may come from a flag or the management API.
            servers = [self._servers[entry.forward]] if entry.forward in self._servers else []
        else:
            servers = self._in(entry.namespace)
            if self._has_labels:
                servers = [each for each in servers if each.labels == entry.labels] or servers
        if len(servers) > 1:
            self._unsure[entry.kind, entry.namespace, entry.key] = servers
            return replace(entry, forward=entry.namespace, labels=servers[0].labels)
        if servers:
            return replace(
                entry, forward=servers[0].name, namespace=servers[0].namespace, labels=servers[0].labels
            )
        return replace(entry, forward=entry.forward or entry.namespace)

    def _named_in(self, kind: str, namespace: str, name: str) -> Server | None:
        """The server whose unlisted tool or prompt would have this name after a clash."""
        if kind == "resource" or len(self._in(namespace)) < 2:
            return None
        servers = self._unlisted(kind, namespace) if kind == "tool" else self._in(namespace)
        return next(
            (each for each in servers if name.removeprefix(name_prefix(each.name)) not in (name, "")), None
        )

    def _in(self, namespace: str) -> list[Server]:
        return [server for server in self._servers.values() if server.namespace == namespace]

    def _unlisted(self, kind: str, namespace: str) -> list[Server]:
        """The servers that may offer what the file does not list."""
        is_whole = kind == "tool" or self._lists_resources
        return [each for each in self._in(namespace) if not (is_whole and each.name in self._named)]


def _offered(server: Server, kind: Kind, key: str) -> Entry:
    return Entry(
        kind,
        {"name": "" if kind == "resource" else key, "uri": key},
        server.namespace,
        server.name,
        labels=server.labels,
    )


def _what_applies(request: Request, entry: Entry, snapshot: Snapshot, policy: ActionPolicy) -> frozenset[str]:
    """One allow or deny is as good as another. Any other rule, and any evaluator, counts by its name."""
    stages = (request, structs.replace(request, output=Output("result", {})))
    plain = {rule.effect for rule in matching_rules(policy, request, entry)}
    others = (
        f"rule {rule.id}"
        for each in stages
        for rule in selecting_rules(policy, each, entry)
        if rule.effect not in ("allow", "deny") or rule.selectors.marks or rule.is_for_results
    )
    chains = (f"evaluator {it.name}" for each in stages for it in snapshot.chain_for(each, [entry]))
    return frozenset((*plain, *others, *chains))


def _needs_schema(policy: ActionPolicy, request: Request, server: Server) -> bool:
    """Whether only a schema that declares an argument, as a deny rule has it, would refuse the call."""
    entry = _offered(server, "tool", request.target or "")
    if any(rule.effect == "deny" for rule in matching_rules(policy, request, entry)):
        return False
    return any(
        all(
            holds(test, request.params) or holds_if_declared(test, request.params) for test in rule.predicates
        )
        for rule in policy.rules
        if rule.effect == "deny" and rule.predicates and selects(rule, request, entry)
    )


def _on_resource_names(policy: ActionPolicy, request: Request) -> Iterator[bool]:
    for rule in policy.rules:
        selectors = rule.selectors
        is_for_resources = selectors.operation or selectors.target_type or selectors.uri
        yield bool(
            selectors.target_name and is_for_resources and covers(rule, request.method, request.namespace)
        )


def served_catalog(root: Path, config: Config, settings: Settings, snapshot: Snapshot) -> ServedCatalog:
    path = root / CATALOG_NAME
    text = read_text(path) if path.exists() else None
    tools, resources = ([], None) if text is None else read_entries(text, str(path))
    servers = [Server(each.name, each.namespace, each.labels) for each in config.forwards]
    servers += (Server(name, each.namespace, each.labels) for name, each in settings.servers.items())
    if settings.mcp_servers:
        with suppress(Error):  # A desktop client's file is not there in CI.
            for name, entry in read_client_file(Path(settings.mcp_servers), root).entries.items():
                if isinstance(entry, ClientEntry) and all(name != each.name for each in servers):
                    servers.append(Server(name, entry.namespace, entry.labels))
    global _latest
    withholding = {name: withholds(snapshot, name) for name in ("", *snapshot.governance.namespaces)}
    made_from = text, servers, snapshot.pins and snapshot.pins.sha256, withholding
    if (latest := _latest) is None or latest[0] != made_from:
        latest = _latest = made_from, ServedCatalog(tools, resources, servers, snapshot)
    return latest[1]
