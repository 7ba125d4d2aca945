"""What installs and starts an exported gateway: its requirements, a systemd unit and a Containerfile."""

import json
import shlex
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from gateway.config.settings import SETTINGS_NAME, Settings
from gateway.config.telemetry import STANDARD_OUTPUT
from gateway.config.yamltext import read_text
from gateway.rego import FOLDER
from workbench.compiled import CompiledProject
from workbench.display import render
from workbench.export import requirements
from workbench.export.wheel import gateway_wheel

NAME = "workbench-gateway"
"""Of the unit, its user, the image and the volume."""
UNIT, CONTAINERFILE, REQUIREMENTS = f"{NAME}.service", "Containerfile", "requirements.txt"

_HOME, _SECRETS = f"/var/lib/{NAME}", f"/etc/{NAME}.env"
_ROOT = f"/opt/{NAME}"
_GATE, _BIN = f"{_ROOT}/gate", f"{_ROOT}/venv/bin"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_USER = f"--user-group --home-dir {_HOME} --shell /usr/sbin/nologin {NAME}"
_STOP_SECONDS = 30
"""Longer than the grace that `serve` gives the calls under way."""


class Deployment:
    def __init__(self, compiled: CompiledProject, gate_files: Iterable[str]) -> None:
        path = compiled.root / SETTINGS_NAME
        # As it is written: the loaded settings hold this machine's paths.
        written = tomllib.loads(read_text(path)) if path.exists() else {}
        settings = Settings.model_validate({key: written[key] for key in written.keys() & {"servers"}})
        self._needed = requirements.needed(settings)
        self._wheel = gateway_wheel(self._needed)
        self._gate = sorted({name.partition("/")[0] for name in gate_files})
        self._has_callers = compiled.settings.declares_callers
        self._has_samples = any("workbench.launch.team" in each.args for each in settings.servers.values())
        self._programs = ["opa"] if compiled.snapshot.rego_in_use else []
        self._written = []
        """What the gateway writes beside its gate, which is read-only there."""
        if self._has_samples:
            self._programs.append("node")
            self._written.append(PurePosixPath("demo"))
        events = compiled.settings.telemetry.events or STANDARD_OUTPUT
        if events != STANDARD_OUTPUT and events.isprintable() and events[0] not in "/~":
            self._written.append(PurePosixPath(events))

    def files(self) -> dict[str, bytes]:
        lines = {REQUIREMENTS: self._requirements(), UNIT: self._unit(), CONTAINERFILE: self._containerfile()}
        texts = {name: "".join(f"{line}\n" for line in each).encode() for name, each in lines.items()}
        return texts | {self._wheel.name: self._wheel.content}

    def _requirements(self) -> Iterator[str]:
        yield f"# A gateway alone, with the libraries that this gate was tested with on Python {_PYTHON}."
        yield "# The workbench itself is the wheel beside this file."
        yield "--find-links ."
        yield f"{requirements.PACKAGE}=={self._wheel.version}"
        yield from requirements.pinned(self._needed)

    def _installing(self) -> Iterator[str]:
        yield f"python3 -m venv --clear {_ROOT}/venv"
        yield f"{_BIN}/pip install --no-cache-dir -r {REQUIREMENTS}"
        if self._programs:
            # The installer is over half the size of all the rest, so it does not stay.
            yield f"{_BIN}/pip install --no-cache-dir {requirements.pin('py-rattler')}"
            yield (
                f"PATH= WORKBENCH_CACHE={_ROOT}/programs {_BIN}/python -m workbench.build.toolchains "
                + " ".join(self._programs)
            )
            yield f"{_BIN}/pip uninstall --yes py-rattler"

    def _linking(self) -> Iterator[str]:
        for path in self._written:
            if path.parent.name:
                yield shlex.join(["mkdir", "-p", f"{_GATE}/{path.parent}"])
            yield shlex.join(["ln", "-sfn", f"{_HOME}/{path.name}", f"{_GATE}/{path}"])

    def _unit(self) -> Iterator[str]:
        yield f"""\
[Unit]
Description=Evaluator Workbench gateway
Wants=network-online.target
After=network-online.target

[Service]
Type=exec
User={NAME}
WorkingDirectory={_GATE}
# The state, its key, the management token and the caches are all under this folder.
StateDirectory={NAME}
StateDirectoryMode=0700
Environment=HOME={_HOME} WORKBENCH_STATE={_HOME}/state
Environment=PATH={_BIN}:/usr/local/bin:/usr/bin:/bin
# Secrets go in this file, and so does SERVE_OPTIONS, which holds any flags for `workbench serve`.
EnvironmentFile={_SECRETS}
ExecStart={_BIN}/workbench serve $SERVE_OPTIONS
Restart=on-failure
RestartSec=2
# The gateway finishes the calls under way before it stops its own servers.
KillMode=mixed
TimeoutStopSec={_STOP_SECONDS}
NoNewPrivileges=yes
CapabilityBoundingSet=
RestrictSUIDSGID=yes
ReadOnlyPaths={_ROOT}
ProtectSystem=full
ProtectHome=yes
PrivateTmp=yes
PrivateDevices=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectControlGroups=yes

[Install]
WantedBy=multi-user.target"""

    def _containerfile(self) -> Iterator[str]:
        def run(*commands: str) -> str:
            return "RUN " + " \\\n && ".join(commands)

        yield f"FROM python:{_PYTHON}-slim"
        if self._has_samples:
            yield run("apt-get update", "apt-get install --yes --no-install-recommends git")
        yield run(f"useradd --uid 10001 {_USER}", f"install -d -m 700 -o {NAME} -g {NAME} {_HOME}")
        yield f"WORKDIR {_ROOT}"
        yield f"COPY {REQUIREMENTS} {self._wheel.name} ./"
        yield run(*self._installing(), f"chmod -R a+rX {_ROOT}")
        yield f"WORKDIR {_GATE}"
        yield "# By name, so that a key that lies in this folder stays out of the image."
        yield from (f"COPY {name} {name}" for name in self._gate)
        yield run(*self._linking(), f"chmod -R a+rX,go-w {_GATE}")
        yield "USER 10001"
        yield f"ENV HOME={_HOME} WORKBENCH_STATE={_HOME}/state PATH={_BIN}:$PATH"
        yield f"VOLUME {_HOME}"
        yield "EXPOSE 8081 8083"
        yield f"# It refuses to start unless {SETTINGS_NAME} declares callers. Management stays on loopback."
        listeners = ["--mcp", "0.0.0.0:8081", "--inference", "0.0.0.0:8083"]
        yield f"ENTRYPOINT {json.dumps(['workbench', 'serve', *listeners])}"

    def instructions(self) -> str:
        installing = [
            f"id {NAME} || useradd --system {_USER}",
            *self._installing(),
            f"rm -rf {_GATE}/{FOLDER}",
            f"mkdir -p {_GATE}",
            f"cp -R {' '.join(self._gate)} {_GATE}",
            *self._linking(),
            f"chmod -R a+rX,go-w {_ROOT}",
            f"touch {_SECRETS} && chmod 600 {_SECRETS}",
            f"install -m 644 {UNIT} /etc/systemd/system",
        ]
        places = {"gate": _GATE, "bin": _BIN, "home": _HOME, "secrets": _SECRETS}
        return render(
            "deployment.txt",
            name=NAME,
            python=_PYTHON,
            stop_seconds=_STOP_SECONDS,
            installing=installing,
            programs=self._programs,
            has_samples=self._has_samples,
            has_callers=self._has_callers,
            **places,
        )
