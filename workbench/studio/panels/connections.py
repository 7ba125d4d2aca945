"""The servers that engines ask: editing, testing and removing one."""

import re
from decimal import Decimal
from typing import Any, ClassVar
from urllib.parse import urlsplit

from gateway import environment
from gateway.config.connections import CONNECTION_TYPES, Connection
from gateway.model.errors import Error
from gateway.rego import read_rego
from workbench.check.connection_trials import Trial, try_connections
from workbench.project.connections import entry_of, users_of
from workbench.project.presets import PRESETS
from workbench.replies.stand_in import is_stand_in
from workbench.studio.jobs import Job
from workbench.studio.panels.base import Panel, command, edit_command, view
from workbench.studio.tracking import reading

_LABELS = {
    "name": "Connection name",
    "model": "Model",
    "url": "URL",
    "api_key": "Variable that holds the key",
    "prices.input": "Input price",
    "prices.output": "Output price",
    "timeout_ms": "Time limit",
    "concurrency": "Requests at once",
}
_WHOLE_NUMBERS = ("timeout_ms", "concurrency")
_PLAIN_PATH = re.compile(r"(/([A-Za-z_-]{0,15}|v\d+[a-z]*\d?))*")


class ConnectionsPanel(Panel):
    name = "connections"
    wording: ClassVar = {
        **{rf"^\w+_connections\.\d+\.{key}: ": f"{label}: " for key, label in _LABELS.items()},
        r"^\w+_connections\.\d+[\w.]*: ": "",
        r"Check its (?:api_key|token)\.": "Check its key: press Edit beside it, under Evaluator.",
        r"correct (?:its|the) url under \w+ in wanaku\.yaml\.": (
            "correct its URL: press Edit beside it, under Evaluator."
        ),
        r"Check its url\b": "Check its URL",
        r"raise (?:its timeout_ms|limits\.model_timeout_ms)\.": "raise its Time limit, under Evaluator.",
        r", as in (?:model|url)='([^']*)'": r", such as \1",
    }
    steps: ClassVar = {"update": "Change the connection {name}", "remove": "Remove the connection {name}"}

    def open(self) -> None:
        self._trials: dict[tuple[str, str], tuple[Trial, list[str]]] = {}
        """With the credentials that it was made with."""

    @view("connections")
    def state(self) -> dict[str, Any]:
        known = self.files.config.connections
        return {
            "known": {
                engine: [self._shown(engine, each) for each in known.for_engine(engine).values()]
                for engine in CONNECTION_TYPES
            },
            "presets": {
                name: {"label": it.label, "url": it.url, "model": it.example_model, "variable": it.variable}
                for name, it in PRESETS.items()
            },
        }

    def _shown(self, engine: str, connection: Connection) -> dict[str, Any]:
        config, name = self.files.config, connection.name
        entry = entry_of(config.document.data, engine, name)
        header = _key_header(connection)
        fields = {key: entry.get(key) for key in ("name", "model", *_WHOLE_NUMBERS)} | (
            entry.get("prices") or {}
        )
        fields["variable"] = connection.header_variables[header] if header else connection.variable
        # A URL's user part, query or path may hold a credential. Left empty, it stays as it is.
        parts = urlsplit(connection.url)
        is_plain = connection.url == connection.origin + parts.path and _PLAIN_PATH.fullmatch(parts.path)
        fields["url"] = connection.url if is_plain else None
        return {
            "name": name,
            "about": "The stand-in: not a model, it only matches words."
            if is_stand_in(connection)
            else f"{getattr(connection, 'model', 'OPA')} at {connection.origin}",
            "origin": connection.origin,
            "fields": {key: "" if value is None else str(value) for key, value in fields.items()},
            "holds_key": (connection.secret_key,) in connection.literal_secrets,
            "users": users_of(config, engine, name),
            "trial": self._trial(engine, connection),
        }

    def _trial(self, engine: str, connection: Connection) -> dict[str, Any] | None:
        """Only for as long as the connection and its key are those that were tested."""
        if not (tested := self._trials.get(key := (engine, connection.name))):
            return None
        trial, secrets = tested
        if trial.connection != connection or secrets != self._secrets(*key):
            return None
        reword, redactor = self.workspace.wording.reword, self.files.redactor
        return {"status": trial.status, "notes": [reword(redactor.text(note)) for note in trial.notes]}

    @reading
    def _secrets(self, engine: str, name: str) -> list[str]:
        return self._connection(engine, name).secrets()

    def _connection(self, engine: str, name: str) -> Connection:
        entry_of(self.files.config.document.data, engine, name)  # It says so if there is none.
        return self.files.config.connections.for_engine(engine)[name]

    def add(self, engine: str, fields: dict[str, str]) -> str:
        name, preset = fields.get("name", "").strip(), fields.get("preset") or None
        if name in self.files.config.connections.for_engine(engine):
            raise Error(f"There is a connection named '{name}' already. Choose another name.")
        keys = _keys(engine, {key: text for key, text in fields.items() if key not in ("name", "preset")}, {})
        given = {key: value for key, value in keys.items() if value is not None}
        return self.project.connect(name, engine=engine, preset=preset, **given)

    @edit_command
    def update(self, engine: str, name: str, fields: dict[str, str]) -> None:
        """`fields` are those that were changed."""
        connection = self._connection(engine, name)
        entry = entry_of(self.files.config.document.data, engine, name)
        keys = _keys(engine, fields, entry.get("prices") or {})
        if (header := _key_header(connection)) and connection.secret_key in keys:
            headers = entry["headers"] | {header: keys.pop(connection.secret_key)}
            keys["headers"] = {each: value for each, value in headers.items() if value} or None
        self.project.update_connection(name, engine=engine, **keys)

    @edit_command
    def remove(self, engine: str, name: str) -> None:
        self.project.remove_connection(name, engine=engine)

    @command
    def test(self, engine: str, name: str) -> None:
        """Sends one harmless request."""
        connection, config, settings = self._connection(engine, name), self.files.config, self.files.settings
        rego = read_rego(self.files.root, config)
        self._trials = {key: each for key, each in self._trials.items() if key != (engine, name)}

        async def work(job: Job) -> None:
            secrets = connection.secrets()
            [trial] = await try_connections(config, settings, rego, [connection])
            self._trials = self._trials | {(engine, name): (trial, secrets)}

        self.jobs.start("connection", work, writes=False)


def _key_header(connection: Connection) -> str | None:
    """The header that carries the key, for a provider that takes no bearer token."""
    headers = [name for name, variable in connection.header_variables.items() if variable]
    return headers[0] if len(headers) == 1 and not connection.secret else None


def _keys(engine: str, fields: dict[str, str], prices: dict[str, Any]) -> dict[str, Any]:
    """The form's fields as keys of the file. None removes one."""
    keys: dict[str, Any] = {key: text.strip() or None for key, text in fields.items()}
    if "variable" in keys:
        keys[CONNECTION_TYPES[engine].secret_key] = _reference(keys.pop("variable"))
    for key in keys.keys() & _WHOLE_NUMBERS:
        keys[key] = _number(keys[key], key)
    if typed := {key: _number(keys.pop(key), f"prices.{key}") for key in ("input", "output") if key in keys}:
        both = {key: value for key, value in (prices | typed).items() if value is not None}
        if len(both) == 1:
            raise Error("Give both prices, or neither.")
        keys["prices"] = both or None
    return keys


def _reference(written: str | None) -> str | None:
    if not (
        variable := written
        and (written if (named := environment.referenced_name(written)) is None else named)
    ):
        return None
    is_set = environment.referenced_value(variable) is not None
    if not variable.isidentifier() or not (variable.isupper() or is_set):
        raise Error("Give the name of the variable that holds the key, such as OPENAI_API_KEY.")
    return f"env:{variable}"


def _number(text: str | None, key: str) -> int | Decimal | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{0,12}\.?\d{1,12}", digits := text.removeprefix("$"), re.ASCII):
        raise Error(f"{_LABELS[key]}: write a number, with no comma or unit.")
    return Decimal(digits) if "." in digits else int(digits)
