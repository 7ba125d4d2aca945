"""The Rego that a project holds under policy/, and the evaluators that it answers.

It is part of the gate. The gateway only carries it: whoever starts the gateway supplies the OPA that runs it.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from gateway.config import Config, EvaluatorDefinition
from gateway.model.errors import InvalidInput, Problem
from gateway.network import is_loopback

FOLDER = "policy"
MAX_BYTES = 64 * 1024 * 1024

_SUFFIXES = (".rego", ".json", ".yaml", ".yml")
_PACKAGE = re.compile(r"\ufeff?(?:\s|#.*)*+package\s+([^\s#]+)")


@dataclass(frozen=True)
class Rego:
    connections: tuple[str, ...]
    """The OPA connections that it may stand behind."""
    files: Mapping[str, str]
    """The text of each, by its path from the project."""

    @cached_property
    def packed(self) -> bytes:
        """As a revision keeps it, among the components."""
        return json.dumps({"connections": self.connections, "files": self.files}, sort_keys=True).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> "Rego":
        data = json.loads(packed)
        for name in data["files"]:  # They are written to disk, and may come from another machine.
            if not name.startswith(f"{FOLDER}/") or re.search(r"/\.|[\\:]", name):
                raise InvalidInput([Problem("a Rego file cannot have this name.", name)])
        return cls(tuple(data["connections"]), data["files"])

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.packed).hexdigest()

    def contents(self) -> dict[str, bytes]:
        return {name: text.encode(errors="surrogateescape") for name, text in self.files.items()}

    def answers(self, evaluator: EvaluatorDefinition) -> bool:
        engine = evaluator.engine
        if engine.type != "opa" or engine.connection not in self.connections:
            return False
        path = engine.decision_path.split("/")
        return any(all(map(str.__eq__, package, path)) for package in self._packages)

    @cached_property
    def _packages(self) -> list[list[str]]:
        """One that cannot be read fits every path, so that OPA gets to say what is wrong with it."""
        found = (_PACKAGE.match(text) for name, text in self.files.items() if name.endswith(".rego"))
        return [re.findall(r'[^."\[\]]+', package[1]) if package else [] for package in found]


def read_rego(root: Path, config: Config) -> Rego | None:
    """None unless there is a .rego file and a connection that it could stand behind. Raises InvalidInput."""
    files, size = {}, 0
    for path in filter(Path.is_file, rego_paths(root, config)):
        name = path.relative_to(root).as_posix()
        try:
            if (size := size + path.stat().st_size) > MAX_BYTES:
                message = (
                    f"{FOLDER}/ holds more than {MAX_BYTES >> 20} MiB. Run an OPA of your own for so much."
                )
                raise InvalidInput([Problem(message, name)])
            # The same gate, whichever line endings git checked it out with.
            files[name] = path.read_bytes().replace(b"\r\n", b"\n").decode(errors="surrogateescape")
        except OSError as error:
            raise InvalidInput([Problem(f"cannot be read: {error.strerror}.", name)]) from None
    if not any(name.endswith(".rego") for name in files):
        return None
    return Rego.unpack(Rego(_local_connections(config), files).packed)


def rego_paths(root: Path, config: Config) -> Iterator[Path]:
    """The files that count, and the folders in which more could appear."""
    if not _local_connections(config):
        return
    yield root / FOLDER
    for place, folders, names in os.walk(root / FOLDER, followlinks=True):
        here = Path(place)
        above = {each.resolve() for each in (here, *here.parents)}
        folders[:] = [name for name in folders if name[0] != "." and (here / name).resolve() not in above]
        yield from (here / name for name in folders)
        for name in names:
            if name[0] != "." and name.endswith(_SUFFIXES) and not name.endswith("_test.rego"):
                yield here / name


def _local_connections(config: Config) -> tuple[str, ...]:
    """A server that is elsewhere, or has TLS or a token, was set up by someone and may hold other data."""
    return tuple(
        name
        for name, connection in sorted(config.connections.opa.items())
        if (url := urlsplit(connection.url)).scheme == "http"
        and is_loopback(url.hostname or "")
        and not connection.secret
        and not connection.headers
    )
