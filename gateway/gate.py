"""The whole gate as one value: all that a deploy can change about how calls are decided.

A revision stores one. Deploy, rollback, drift, diff, the report and an export all read it, and show its hash.
It is plain JSON data, and never holds a credential.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr

from gateway.config import Config, Settings
from gateway.config.connections import CONNECTION_TYPES, WORKBENCH_KEYS, Connection, Connections
from gateway.config.section import parse
from gateway.config.tools_file import CATALOG_NAME
from gateway.model import jsontext
from gateway.model.errors import Error
from gateway.model.jsonvalue import dig, members
from gateway.model.pins import Pins
from gateway.redaction.patterns import is_secret_name
from gateway.rego import FOLDER, Rego

SETTINGS = ("target", "history")
LIMITS = ("model_timeout_ms", "argument_bytes", "result_bytes", "history_bytes")
"""The keys of workbench.toml that are part of the gate. Its other limits last as long as the process."""

_OPTIONAL = ("timeout_ms", "options")
_MAY_BE_A_TOKEN = re.compile(r"[^/?&=]{16}")


@dataclass(frozen=True)
class Gate:
    evaluators: list[Any] = field(default_factory=list)
    components: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each processor path. A path that is missing here is yet to be read."""
    policy: dict[str, Any] | None = None
    governance: dict[str, Any] | None = None
    """None in a revision of one part alone: a rejected one, or one from Wanaku or format version 1."""
    connections: list[dict[str, Any]] = field(default_factory=list)
    """What each one's `private` member holds is stored, and is neither shown nor hashed."""
    settings: dict[str, Any] = field(default_factory=dict)
    rego: str | None = None
    """The SHA-256 of the project's Rego, which is kept as a component is."""
    pins: str | None = None
    """Likewise of the pinned tools, with `pin_tools`."""

    @classmethod
    def of(
        cls,
        config: Config,
        settings: Settings,
        components: Mapping[str, str],
        rego: Rego | None,
        pins: Pins | None,
    ) -> "Gate":
        governance = config.governance
        postures = {name: governance.posture(name).dump() for name in sorted(governance.namespaces)}
        return cls(
            [definition.dump() for definition in config.evaluators or ()],
            components,
            None if config.action_policy is None else config.action_policy.dump(),
            {"default": governance.default.dump(), "namespaces": postures},
            [
                _describe(engine, connection)
                for engine in CONNECTION_TYPES
                for _, connection in sorted(config.connections.for_engine(engine).items())
            ],
            {key: getattr(settings, key) for key in SETTINGS}
            | {"limits": {key: getattr(settings.limits, key) for key in LIMITS}},
            rego.sha256 if rego else None,
            pins.sha256 if pins else None,
        )

    @property
    def is_whole(self) -> bool:
        return self.governance is not None

    @property
    def kept(self) -> list[str]:
        """The hashes of all the bytes that a revision must keep for it."""
        return [*self.components.values(), *filter(None, [self.rego, self.pins])]

    def shown(self) -> dict[str, Any]:
        """For the management API. `Gate(**shown)` has the same hash."""
        public = [{key: each[key] for key in each if key != "private"} for each in self.connections]
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"connections": public}

    @cached_property
    def _parts(self) -> dict[str, Any]:
        """By section. An action is known by its bytes, so that a gate is the same wherever its files lie."""
        return {
            "evaluators": [
                members(each) | {"processor": self.components.get(path)}
                for each, path in zip(self.evaluators, self.paths, strict=True)
            ],
            "action_policy": members(self.policy).get("rules") or [],
            "governance": self.governance,
            "connections": self.shown()["connections"],
            "settings": self.settings,
            "rego": self.rego,
            **({"pins": self.pins} if self.pins else {}),
        }

    @cached_property
    def sha256(self) -> str:
        # Not canonical: the order of a schema's keys reaches the model in a correction prompt.
        return hashlib.sha256(jsontext.encode(self._parts)).hexdigest()

    def changed_sections(self, other: "Gate") -> list[str]:
        """None, exactly if the two have one hash."""
        ours, theirs = self._parts, other._parts
        return [
            name
            for name in ours | theirs
            if jsontext.encode(ours.get(name)) != jsontext.encode(theirs.get(name))
        ]

    def differences(self, files: "Gate") -> Iterator[str]:
        """Sentences on how this gate, which runs, differs from the one in the files."""
        for section in self.changed_sections(files):
            if section == "evaluators":
                yield from self._evaluator_differences(files)
            elif section == "action_policy":
                yield "The action policy differs."
            elif section == "rego":
                yield f"The Rego under {FOLDER}/ differs."
            elif section == "pins":
                is_on = self.pins and files.pins
                yield f"The pinned tools differ from {CATALOG_NAME}." if is_on else "`pin_tools` differs."
            elif section == "settings":
                yield f"workbench.toml differs in {', '.join(_changed_keys(self.settings, files.settings))}."
            else:
                yield f"The section '{section}' differs."

    def _evaluator_differences(self, files: "Gate") -> Iterator[str]:
        running, written = (
            {each["name"]: each for each in gate._parts["evaluators"]} for gate in (self, files)
        )
        yield from (
            f"Evaluator '{name}' runs, and is not in the files." for name in running if name not in written
        )
        for (name, definition), path in zip(written.items(), files.paths, strict=True):
            if name not in running:
                yield f"Evaluator '{name}' is not deployed."
                continue
            keys = _changed_keys(running[name], definition)
            if own := [key for key in keys if key != "processor"]:
                yield f"Evaluator '{name}' differs in {', '.join(own)}."
            if "processor" in keys:
                yield f"Evaluator '{name}' runs another version of its action, {path}."
        if running.keys() == written.keys() and list(running) != list(written):
            yield "The evaluators are in another order."

    @property
    def paths(self) -> list[str]:
        """Of each evaluator's component."""
        return [str(dig(each, "processor", "path")) for each in self.evaluators]

    def with_evaluators_of(self, other: "Gate") -> "Gate":
        return replace(self, evaluators=other.evaluators, components=other.components)

    def settings_over(self, settings: Settings) -> Settings:
        limits = settings.limits.model_copy(update=self.settings["limits"])
        return settings.model_copy(update=self.settings | {"limits": limits})

    def connections_with(self, known: Connections, *, at_known_addresses: bool = False) -> Connections:
        """Each with its credential, from `known` or the environment. Raises Error if neither has it."""
        used = {(each["engine"]["type"], each["engine"].get("connection")) for each in self.evaluators}
        restored: dict[str, dict[str, Any]] = {engine: {} for engine in CONNECTION_TYPES}
        for described in self.connections:
            engine, name = described["engine"], described["name"]
            try:
                restored[engine][name] = _restore(described, known, at_known_addresses)
            except Error as error:
                if (engine, name) in used:
                    raise Error(f"connection '{name}': {error}") from None
        return Connections(*restored.values())


def _describe(engine: str, connection: Connection) -> dict[str, Any]:
    keys = connection.model_dump(
        exclude={"url", "ca_cert", "headers", connection.secret_key, *WORKBENCH_KEYS}
    )
    # A key that is not set is left out, so that adding one to the format changes no gate's hash.
    keys = {key: value for key, value in keys.items() if value not in (None, {})}
    parts = urlsplit(connection.url)
    plain_query = [
        pair for pair in parse_qsl(parts.query) if not (is_secret_name(pair[0]) or pair[0] == "key")
    ]
    ca_cert = connection.ca_cert
    address = jsontext.encode([connection.origin, parts.path, plain_query, ca_cert])
    is_plain = not (
        "@" in parts.netloc
        or any(key != "api-version" for key, _ in parse_qsl(parts.query, keep_blank_values=True))
        or _MAY_BE_A_TOKEN.search(f"{parts.path}?{parts.query}")
    )
    private = {
        "url": connection.url if is_plain else None,
        "ca_cert": ca_cert,
        "variable": connection.variable,
        "has_credential": bool(connection.secret),
        **({"header_variables": connection.header_variables} if connection.headers else {}),
    }
    return {
        "engine": engine,
        **keys,
        "address_sha256": hashlib.sha256(address).hexdigest(),
        "private": private,
    }


def _restore(described: dict[str, Any], known: Connections, at_known_address: bool) -> Connection:
    """A credential goes only to the origin that it was written for."""
    engine, private = described["engine"], described.get("private", {})
    keys = {key: described[key] for key in described if key not in ("engine", "address_sha256", "private")}
    kind = CONNECTION_TYPES[engine]
    namesake = known.for_engine(engine).get(described["name"])
    is_same = namesake and _describe(engine, namesake)["address_sha256"] == described["address_sha256"]
    if namesake and (is_same or at_known_address):
        # What the revision does not set is unset, whatever the file says now.
        unset = {key: kind.model_fields[key].default for key in _OPTIONAL if key in kind.model_fields}
        return namesake.model_copy(update=unset | keys)
    if not private.get("url"):
        raise Error(
            "its URL is not kept, since it may hold a credential. Put the connection back in wanaku.yaml."
        )
    keys |= {"url": private["url"]} | ({"ca_cert": private["ca_cert"]} if private["ca_cert"] else {})
    restored = parse(
        kind, keys | {kind.secret_key: f"env:{private['variable']}" if private["variable"] else ""}
    )
    if sibling := namesake or next(iter(known), None):
        restored = restored.written_in(sibling.folder)
    if namesake and namesake.origin == restored.origin:
        return restored.model_copy(update={kind.secret_key: namesake.secret, "headers": namesake.headers})
    if private["has_credential"] and not private["variable"]:
        raise Error(
            "its key was written in wanaku.yaml, and no revision keeps one. Put the connection back there."
        )
    variables = members(private, "header_variables")
    for header in (header for header, variable in variables.items() if not variable):
        raise Error(f"no revision keeps the value of its header '{header}'. Put the connection back.")
    for variable in filter(None, (restored.variable, *variables.values())):
        origins = {
            each.origin for each in known if variable in (each.variable, *each.header_variables.values())
        }
        if origins and restored.origin not in origins:
            raise Error(f"{variable} now holds the key of another server. Put the connection back.")
    restored = restored.model_copy(
        update={"headers": {name: SecretStr(f"env:{each}") for name, each in variables.items()}}
    )
    restored.request_headers()
    return restored


def _changed_keys(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    """Dotted, two levels deep."""
    keys = []
    for key in new | old:
        if not prefix and isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            keys += _changed_keys(old[key], new[key], f"{key}.")
        elif jsontext.encode(old.get(key)) != jsontext.encode(new.get(key)):
            keys.append(prefix + key)
    return keys
