"""Writing a project ready to deploy, and the bundle that Wanaku's releases come with."""

import hashlib
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlsplit

from gateway.config.connections import WORKBENCH_KEYS, Connection
from gateway.config.file import CONFIG_NAME
from gateway.config.settings import SETTINGS_NAME, Target
from gateway.config.tools_file import CATALOG_NAME, read_tools
from gateway.environment import referenced_name
from gateway.files import write_atomic
from gateway.model.errors import Error, suggest
from gateway.model.pins import Pins
from gateway.model.reasons import Reason
from gateway.network import is_loopback
from gateway.rego import FOLDER, rego_paths
from gateway.service.declared import own_servers
from workbench import resources
from workbench.cases import Case
from workbench.check import before_export
from workbench.check.findings import some
from workbench.compiled import CompiledProject, compile_project
from workbench.display import counted, printable
from workbench.export import wheel
from workbench.export.deployment import CONTAINERFILE, REQUIREMENTS, UNIT, Deployment
from workbench.project.actions import CHECKSUMS
from workbench.project.evaluators import listed_evaluators
from workbench.project.files import ProjectFiles
from workbench.project.scaffold import STARTERS
from workbench.replies.recorder import OPA
from workbench.replies.stand_in import asking_stand_in

NOTES = "PORTABILITY.md"

_AS_WRITTEN = b"* -text\n"
"""Tells git to change no line ending, which would spoil the checksums and the unit."""
_COMMANDS = {"workbench": "workbench serve", "wanaku": "wanaku-server"}


@dataclass(frozen=True)
class Export:
    folder: Path
    files: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """What would differ on Wanaku, if the export or the project targets it."""
    gate_sha256: str | None = None
    """Of the gate that runs from the folder."""
    tested_sha256: str | None = None
    """Of the project's gate. It differs only if the export has turned on `pin_tools`."""
    pinning: tuple[str, ...] = ()
    """Sentences on which tools are pinned."""
    errors: tuple[str, ...] = ()
    """What `check` calls errors in the project."""

    @property
    def ok(self) -> bool:
        """There is no error."""
        return not self.errors

    def __repr__(self) -> str:
        lines = [f"Wrote {self.folder}", *(f"  {file}" for file in self.files)]
        if self.gate_sha256:
            lines.append(f"Gate {self.gate_sha256}")
        lines += self.pinning
        if self.notes:
            lines.append(f"Read {NOTES} before you run this on Wanaku: {len(self.notes)} to consider.")
        if UNIT in self.files:
            lines.append(f"{NOTES} says how to run it from a terminal, under systemd or in a container.")
        if self.errors:
            lines.append(
                f"`workbench check` finds {counted(len(self.errors), 'error')}. Do not deploy this yet:"
            )
            lines += (f"  {error}" for error in self.errors)
        return printable("\n".join(lines))


async def export(
    project: ProjectFiles, cases: Iterable[Case], folder: str | os.PathLike[str], target: Target = "workbench"
) -> Export:
    """The config, with the very components that `test` runs beside it under `evaluators/`."""
    if target not in _COMMANDS:
        raise Error(f"Cannot export for '{target}'.{suggest(target, _COMMANDS)}")
    compiled = await compile_project(project)
    if target == "wanaku" and (ours := compiled.config.keys_wanaku_lacks):
        raise Error(f"Wanaku would refuse {', '.join(ours)}. Remove each from {CONFIG_NAME}.")
    for evaluator in compiled.snapshot.evaluators if target == "wanaku" else ():
        if lacking := sorted(evaluator.component.extensions):
            raise Error(
                f"The action of '{evaluator.name}' would not load in Wanaku, which lacks "
                f"{', '.join(lacking)}. Use only the modules of wanaku:evaluator, or export for this gateway."
            )
    files, paths = _components(compiled)
    cases, pins = list(cases), compiled.snapshot.pins
    if target == "workbench" and compiled.config.pin_tools is None and (tools := read_tools(project.root)):
        pins = Pins.of(tools)
    gate = replace(compiled.gate, pins=pins.sha256 if pins else None)
    pinning = tuple(_on_pinning(compiled, pins, cases)) if target == "workbench" else ()
    if pins:
        files[CATALOG_NAME] = (project.root / CATALOG_NAME).read_bytes()

    def repoint(data: dict[str, Any]) -> None:
        if pins:
            data["pin_tools"] = True
        for evaluator in listed_evaluators(data) if paths else ():
            evaluator["processor"]["path"] = paths[evaluator["name"]]
        for connection in compiled.config.connections:
            [entry] = [each for each in data[connection.section] if each["name"] == connection.name]
            if variable := _variable_for(connection):
                entry[connection.secret_key] = f"env:{variable}"
            for header, variable in _header_variables(connection).items():
                entry["headers"][header] = f"env:{variable}"
            for key in WORKBENCH_KEYS if target == "wanaku" else ():
                entry.pop(key, None)

    if in_use := compiled.snapshot.rego_in_use:
        await OPA.prepare(in_use)  # Rego that does not compile would stop the gateway from starting.
    if rego := compiled.snapshot.rego:
        files |= rego.contents()
    files[CONFIG_NAME] = project.file.changed(repoint).document.text.encode()
    if target == "workbench" and (settings := project.root / SETTINGS_NAME).exists():
        files[SETTINGS_NAME] = settings.read_bytes()
    mistakes, differences = await before_export(compiled, cases)
    if "wanaku" not in (target, compiled.settings.target):
        differences = []
    errors, notes = (tuple(str(each.within(project.root)) for each in of) for of in (mistakes, differences))
    page = [*_notes_page(compiled, target, gate.sha256, pinning, errors)]
    if target == "workbench" and any(each.code == "literal-key" for each in mistakes):
        page.append("\nThis export has no unit or Containerfile, since a key must not end up in an image.")
    elif target == "workbench":
        deployment = Deployment(compiled, files)
        files |= deployment.files()
        page += ["", deployment.instructions()]
    if notes:
        page += ["\n## What would differ on Wanaku\n", *map(_quoted, notes)]
    files[NOTES] = "".join(f"{line}\n" for line in page).encode(errors="backslashreplace")
    out = Path(folder).expanduser()
    if not (attributes := out / ".gitattributes").exists() or attributes.read_bytes() == _AS_WRITTEN:
        files[attributes.name] = _AS_WRITTEN
    written = _write(out, files, [name for name in _superseded(out, compiled) if name not in files])
    return Export(*written, notes, gate.sha256, compiled.gate.sha256, pinning, errors)


def _superseded(out: Path, compiled: CompiledProject) -> Iterator[str]:
    """What an earlier export left under policy/ would be part of this gate too."""
    yield from (
        each.relative_to(out).as_posix() for each in rego_paths(out, compiled.config) if each.is_file()
    )
    earlier = _checksums(out)
    for path in (*out.glob(wheel.PATTERN), out / UNIT, out / CONTAINERFILE, out / REQUIREMENTS):
        if path.is_file() and _checksum_line(path.name, path.read_bytes()) in earlier:
            yield path.name


def _on_pinning(compiled: CompiledProject, pins: Pins | None, cases: list[Case]) -> Iterator[str]:
    renew = "`project.catalog = project.discover()`"
    if not pins:
        if compiled.config.pin_tools is None:
            yield f"No tool is pinned, since the project has none in {CATALOG_NAME}. Write it with {renew}."
        return
    yield f"It pins the {counted(len(pins), 'tool')} of {CATALOG_NAME}, and holds any that differs or is new."
    if not compiled.snapshot.pins:
        yield (
            f"The project pins none, so its reports show gate {compiled.gate.sha256}, which is this one "
            f"without the pins. For one hash, set `pin_tools: true` in its {CONFIG_NAME}."
        )
    requests = (case.request for each in cases for case in each.calls if case.reason_code != Reason.TOOL_HELD)
    called = {each.target for each in requests if each.method == "tools/call" and each.target}
    if missing := sorted(called - pins.names):
        yield (
            f"Cases call {some(missing)}, which {CATALOG_NAME} lacks and the gateway will therefore hold. "
            f"Renew it with {renew}."
        )


def export_bundle(folder: str | os.PathLike[str]) -> Export:
    """The bundled actions, the WIT file, the TypeScript definitions and JavaScript examples."""
    sources = {
        **{f"evaluators/{file.name}": file for file in sorted(resources.ACTIONS.glob("dist/*.wasm"))},
        "wit/evaluator.wit": resources.WIT / "evaluator.wit",
        "wit/extensions/extensions.wit": resources.WIT / "extensions/extensions.wit",
        "sdk/js/wanaku-actions.d.ts": resources.WIT / "wanaku-actions.d.ts",
        "examples/js/safety-gate/action.js": resources.ACTIONS / "templates/action.js",
        **{
            f"examples/js/{file.parent.name}/{file.name}": file
            for file in sorted(STARTERS.glob("*/actions/*/*.js"))
        },
    }
    return Export(*_write(Path(folder), {name: file.read_bytes() for name, file in sources.items()}))


def _variable_for(connection: Connection) -> str | None:
    """An export is handed over, so a key that is written out stays behind. A local server's is no secret."""
    if connection.variable or not connection.secret or is_loopback(urlsplit(connection.url).hostname or ""):
        return connection.variable
    return _variable_name(connection, connection.secret_key)


def _header_variables(connection: Connection) -> dict[str, str]:
    """Any header's value may be a credential, so none is handed over."""
    return {
        header: variable or _variable_name(connection, f"header_{header}")
        for header, variable in connection.header_variables.items()
    }


def _variable_name(connection: Connection, key: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", f"{connection.name}_{key}".upper())


def _components(compiled: CompiledProject) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files by their new paths, and those paths by evaluator."""
    files: dict[str, bytes] = {}
    paths = {}
    for evaluator in compiled.snapshot.evaluators:
        name, component = PurePath(evaluator.definition.processor.path).name, evaluator.component
        if files.get(f"evaluators/{name}", component.wasm) != component.wasm:
            name = f"{component.sha256[:12]}_{name}"
        paths[evaluator.name] = f"evaluators/{name}"
        files[f"evaluators/{name}"] = component.wasm
    return files, paths


def _notes_page(
    compiled: CompiledProject,
    target: Target,
    sha256: str,
    pinning: Sequence[str],
    errors: Sequence[str],
) -> Iterator[str]:
    yield "# Before you deploy\n"
    if errors:
        yield "`workbench check` finds these errors in the project. Mend them, and export it again.\n"
        yield from map(_quoted, errors)
    yield f"Start `{_COMMANDS[target]}` in this folder: the paths in {CONFIG_NAME} are relative to it."
    yield f"`sha256sum -c {CHECKSUMS}` verifies the files.\n"
    yield f"The gate's hash is `{sha256}`. The revision that `workbench serve` makes of this folder shows it."
    if sha256 == compiled.gate.sha256:
        yield "So does a test report."
    yield from pinning
    yield f"The components have the report's hashes too. {CONFIG_NAME} itself has another,"
    yield "since its paths to the components were changed.\n"
    for evaluator, asked in asking_stand_in(compiled.snapshot).items():
        yield f"- Give `{asked}` a real model. `{evaluator}` asks the stand-in, which protects nothing."
    for connection in compiled.config.connections:
        if variable := _variable_for(connection):
            yield f"- Set `{variable}` for the connection `{connection.name}`."
        for header, variable in _header_variables(connection).items():
            yield f"- Set `{variable}` to the header `{header}` of the connection `{connection.name}`."
        if connection.ca_cert:
            yield f"- Copy `{connection.ca_cert}` here for the connection `{connection.name}`."
    settings = compiled.settings
    for name, server in own_servers(compiled.config, settings):
        for variable in (*server.variables, *filter(None, map(referenced_name, server.env.values()))):
            yield f"- Set `{variable}` for the server `{name}`."
    if target == "workbench":
        for name, caller in settings.callers.items():
            yield f"- Set `{referenced_name(caller.key)}` to the key of the caller `{name}`."
        for header, value in settings.telemetry.otlp.headers.items() if settings.telemetry.otlp else ():
            if variable := referenced_name(value.get_secret_value()):
                yield f"- Set `{variable}` to the header `{header}` of the telemetry collector."
        if settings.mcp_servers:
            yield "- Copy the file that `mcp_servers` names. It may hold keys, so it is not here."
    elif settings.declares_callers:
        yield f"- Wanaku does not read the callers in {SETTINGS_NAME}. Set up its own authentication."
    if compiled.snapshot.rego_in_use:
        if target == "wanaku":
            yield f"- Run OPA on `{FOLDER}/` at the address in {CONFIG_NAME}. Wanaku does not start it."
        else:
            yield f"- The gateway starts OPA for `{FOLDER}/`, so it needs `opa` on PATH."
    for name, server in settings.servers.items():
        if server.command and not any(each.startswith("workbench.launch.") for each in server.args):
            yield f"- Install the server `{name}` where this runs. Its program is not copied here."


def _quoted(finding: str) -> str:
    return textwrap.indent(finding, "    ") + "\n"


def _write(
    folder: Path, files: dict[str, bytes], outdated: Sequence[str] = ()
) -> tuple[Path, tuple[str, ...]]:
    folder = folder.expanduser()
    _require_ours(folder, files | dict.fromkeys(outdated))
    sums = "".join(_checksum_line(name, content) for name, content in files.items())
    # The config goes after the components, so a gateway that reloads from here never finds one missing.
    for name, content in {**files, CHECKSUMS: sums.encode()}.items():
        write_atomic(folder / name, content)
    for name in outdated:
        (folder / name).unlink()
    return folder, (*files, CHECKSUMS)


def _checksum_line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n"


def _checksums(folder: Path) -> str:
    return (folder / CHECKSUMS).read_text("utf-8") if (folder / CHECKSUMS).exists() else ""


def _require_ours(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Only what an earlier export wrote, and nobody has edited since, may be replaced."""
    earlier = _checksums(folder)
    for name, content in files.items():
        found = (folder / name).read_bytes() if (folder / name).exists() else content
        if found is not None and found != content and _checksum_line(name, found) not in earlier:
            raise Error(f"{folder / name} would be overwritten. Move it, or export to another folder.")
