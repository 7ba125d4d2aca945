"""`serve`: one gateway for each project."""

import asyncio
import atexit
import os
import re
import secrets
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from gateway import environment
from gateway.approver_keys import NOTEBOOK, declaration, new_key
from gateway.config import Settings
from gateway.files import file_lock
from gateway.model.errors import Error, InvalidInput, suggest
from gateway.programs import Program
from workbench import bridge
from workbench.build.progress import Progress
from workbench.compiled import compile_project
from workbench.launch.hub import Hub
from workbench.launch.options import SERVER_NAME, Options
from workbench.launch.process import LOG, Child, Recorded, last_recorded
from workbench.project.files import ProjectFiles

if TYPE_CHECKING:
    from workbench.launch.handle import Gateway

PathLike = str | os.PathLike[str]
Command = str | Sequence[PathLike]

_GRACE_SECONDS = 2
_launched: dict[Path, "Gateway"] = {}


def serve(project: ProjectFiles, **options: Any) -> "Gateway":
    """`launch`, for blocking code."""
    return bridge.wait(launch(project, **options))


async def launch(
    project: ProjectFiles,
    *,
    forwards: str | Iterable[str] | Mapping[str, str] = (),
    commands: str | Iterable[Command] | Mapping[str, Command] = (),
    mcp_servers: PathLike | None = None,
    inference_upstream: str | None = None,
    reload: bool = True,
    log_level: str | None = None,
    jupyter_url: str | None = None,
    resume: bool = False,
    take_over: bool = True,
    progress: Progress | None = None,
) -> "Gateway":
    """Launch the project's gateway in a child process, in place of its last one. Returns when it is ready.

    `forwards` (URLs), `commands` (stdio servers) and an `mcp_servers` JSON file add to the project's own
    servers. A mapping names them, as `name` or `namespace/name`. With `reload`, edits to the files are
    rebuilt and applied as they are saved; without it, only by `deploy()`. If the files are broken, this
    raises Error and the last launch goes on. Cancelling it leaves no process behind.

    With `resume`, a rollback stays in force, and the options of this process's last launch, if it made one,
    stand in for those above, but for a new `inference_upstream`. Without `take_over`, a launch that another
    process holds is not replaced.
    """
    level = (log_level or environment.log_level()).lower()
    if level not in environment.LOG_LEVELS:
        raise Error(f"'{level}' is not a log level.{suggest(level, environment.LOG_LEVELS)}")
    folder = project.root / ".workbench"
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    hub = Hub.find(jupyter_url)
    options = Options(
        config=str(project.file.path),
        state=str(folder / "state"),
        forwards=_named(forwards),
        commands=_named(commands),
        mcp_servers=[str(Path(mcp_servers).expanduser().resolve())] if mcp_servers else [],
        inference_upstream=inference_upstream,
        reload=reload,
        log_level=level,
        log_file=str(project.root / LOG),
        grace_seconds=_GRACE_SECONDS,
        for_notebook=True,
        proxy_prefix=hub.prefix if hub else None,
        directory=str(Path.cwd()),
    )
    if resume and (last := latest(project.root)):
        model_server = inference_upstream or last.options.inference_upstream
        options = replace(last.options, challenge=options.challenge, inference_upstream=model_server)
        hub = last.hub
    approver_key = new_key()
    approvers = [declaration(NOTEBOOK, approver_key)]
    options = replace(options, token=secrets.token_urlsafe(32), approvers=approvers, resumes=resume)
    child = Child(project.root, folder, {"options": asdict(options), "programs": _programs(project.settings)})

    def start() -> "Gateway":
        with file_lock(folder / "launch.lock"):
            if not child.alive:  # Perhaps it was cancelled while it waited. The last launch goes on.
                raise Error(f"The gateway ended as it started.\n{child.final_output()}")
            if not take_over and elsewhere(project.root):
                raise Error("Another notebook or script runs this project's gateway.")
            if last := latest(project.root):
                last.stop()
            child.replace_last_launch()
            from workbench.launch.handle import Gateway  # Its HTTP client loads while the child does.

            ports, given = child.ready()
            gateway = Gateway(project, options, child, ports, hub, approver_key, given)
            _launched[project.root] = gateway
            child.record(ports, given)  # Last, since it is what tells a Studio to look for the gateway.
            return gateway

    try:
        config = (await compile_project(project, progress=progress)).config
        if config.connection_problems and config.evaluator_startup_failure == "abort":
            raise InvalidInput(config.connection_problems)
        return await asyncio.to_thread(start)
    except BaseException:
        await asyncio.to_thread(child.stop)  # That also ends the wait in `start`.
        raise


def latest(project_root: PathLike) -> "Gateway | None":
    """The last gateway that this process launched for the project, even if it has ended."""
    return _launched.get(Path(project_root).expanduser().resolve())


def running(project_root: PathLike) -> "Gateway | None":
    """The project's gateway, if this process launched one and it still runs."""
    gateway = latest(project_root)
    return gateway if gateway and gateway.alive else None


def elsewhere(root: Path) -> Recorded | None:
    """The project's gateway, if another process launched it. Only that one has its token."""
    last = last_recorded(root)
    with suppress(psutil.Error):
        if last.process and last.process.ppid() != os.getpid():
            return last
    return None


def _named(servers: str | Iterable[Command] | Mapping[str, Command]) -> list[str]:
    """As the command line writes them."""

    def line(server: Command) -> str:
        return server if isinstance(server, str) else shlex.join(map(str, server))

    if isinstance(servers, Mapping):
        for name in servers:
            if not re.fullmatch(SERVER_NAME, name):
                raise Error(
                    f"'{name}' cannot name a server. Use a-z, 0-9, '-', '_' and '.', as in ops/files."
                )
        return [f"{name}={line(server)}" for name, server in servers.items()]
    return [servers] if isinstance(servers, str) else list(map(line, servers))


def _programs(settings: Settings) -> list[Program]:
    """The stdio servers that can start ahead of the gateway."""
    return [
        Program(server.command, server.args, server.env, server.cwd)
        for server in settings.servers.values()
        if server.command and all(environment.referenced_name(value) is None for value in server.env.values())
    ]


@atexit.register
def _stop_all() -> None:
    for gateway in _launched.values():
        gateway.stop()
