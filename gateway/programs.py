"""Starting the servers that speak MCP on standard input and output.

This imports nothing heavy, so a launcher can start a slow server before the rest of the gateway loads.
"""

import asyncio
import os
import shlex
import shutil
import sys
from array import array
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gateway import environment, reaper

INHERITED = frozenset(
    (
        *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
        *("APPDATA", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT"),
        *("PROCESSOR_ARCHITECTURE", "TEMP", "USERNAME", "USERPROFILE"),
        *("WORKBENCH_CACHE", "XDG_CACHE_HOME", environment.NO_DOWNLOADS),  # A demo server installs a package.
    )
)
NETWORK = frozenset(
    (
        *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"),
        *("SSL_CERT_DIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
        *("NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "DENO_CERT", "DENO_TLS_CA_STORE", "AWS_CA_BUNDLE"),
        *("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "XDG_CONFIG_HOME"),
        *("NPM_CONFIG_REGISTRY", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY"),
        *("NPM_CONFIG_CAFILE", "NPM_CONFIG_STRICT_SSL", "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_GLOBALCONFIG"),
        *("NPM_CONFIG_CACHE", "NPM_CONFIG_OFFLINE", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER"),
        *("YARN_REGISTRY", "BUN_CONFIG_REGISTRY"),
        *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_CERT", "PIP_PROXY"),
        *("PIP_CONFIG_FILE", "PIP_FIND_LINKS", "PIP_NO_INDEX"),
        *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY"),
        *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST", "UV_CONFIG_FILE", "UV_FIND_LINKS"),
        *("UV_PYTHON_INSTALL_MIRROR", "UV_CACHE_DIR", "UV_OFFLINE"),
        *("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB"),
    )
)
"""How to reach a proxy or a package index, in either case. A prefix would pass on tokens too."""
_LARGEST_PIPE = 1024 * 1024
_READ_AHEAD = 128 * 1024


class Program(NamedTuple):
    command: str
    args: Sequence[str]
    env: Mapping[str, str]
    """Added to the inherited variables."""
    cwd: str | None


class Started:
    """A program's process, and all that it goes on to start."""

    def __init__(self, process: Process, input: asyncio.WriteTransport) -> None:
        self.process, self.input = process, input
        self._ending: asyncio.Task[None] | None = None

    def unread_bytes(self) -> int:
        """Of what was written to its input. Only Linux tells of those that are in the pipe."""
        if self.input.is_closing():
            return 0
        in_pipe = array("i", [0])
        if sys.platform == "linux":
            import fcntl
            import termios

            with suppress(OSError, ValueError):
                fcntl.ioctl(self.input.get_extra_info("pipe"), termios.FIONREAD, in_pipe)
        return self.input.get_write_buffer_size() + in_pipe[0]

    def take_back_input(self) -> int:
        """Close it, and say how many of its last bytes the program will never see."""
        if self.input.is_closing():
            return 0
        taken = self.input.get_write_buffer_size()
        if sys.platform == "linux":
            with suppress(OSError):
                ours = self.input.get_extra_info("pipe").fileno()
                with os.fdopen(
                    os.open(f"/proc/self/fd/{ours}", os.O_RDONLY | os.O_NONBLOCK), "rb", 0
                ) as pipe:
                    taken += len(pipe.read(_LARGEST_PIPE) or b"")
        self.input.abort()
        return taken

    async def end(self, grace: float, *, is_stalled: bool = False) -> None:
        """With its input closed, it first has `grace` seconds to end by itself, unless it is stalled."""
        self._ending = self._ending or asyncio.create_task(self._end(grace, is_stalled))
        await asyncio.shield(self._ending)

    async def _end(self, grace: float, is_stalled: bool) -> None:
        leaders = [self.process.pid]
        # Once a parent has gone, nothing leads to a child outside the session.
        known = await asyncio.to_thread(reaper.family, leaders)
        self.input.close()
        await self._wait(0 if is_stalled else grace)
        await asyncio.to_thread(reaper.end, leaders, known, grace)
        reaper.forget(self.process.pid)
        await self._wait(grace)

    async def _wait(self, seconds: float) -> None:
        """`Process.wait` may also wait for the pipes, which a descendant can hold open."""
        for _ in range(int(seconds / reaper.POLL_SECONDS)):
            if self.process.returncode is not None:
                return
            await asyncio.sleep(reaper.POLL_SECONDS)


_ahead: list[tuple[Program, Started]] = []


def words(line: str) -> list[str]:
    """Of a command line. Raises ValueError. On Windows a backslash is part of a path, not an escape."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.escape = ""
    return list(lexer)


def inherited() -> dict[str, str]:
    variables = environment.inherited().items()
    return {name: value for name, value in variables if name in INHERITED or name.upper() in NETWORK}


def inherited_passwords() -> list[str]:
    """Those in the address of a proxy or an index, which a server's errors may quote."""
    found: list[str] = []
    for word in " ".join(inherited().values()).split():
        with suppress(ValueError):
            if password := urlsplit(word).password:
                found += password, unquote(password)
    return found


async def head_start(program: Program) -> None:
    """Start it now, for the first `start` that asks for the same program."""
    _ahead.append((_comparable(program), await _spawn(program)))


async def start(program: Program) -> Started:
    """Raises OSError, or ValueError for a null character."""
    for position, (asked, started) in enumerate(_ahead):
        if asked == _comparable(program) and started.process.returncode is None:
            return _ahead.pop(position)[1]
    return await _spawn(program)


def _comparable(program: Program) -> Program:
    return program._replace(args=tuple(program.args))


async def _spawn(program: Program) -> Started:
    if sys.platform != "linux":
        process = await _execute(program, PIPE)
        assert process.stdin
        return Started(process, process.stdin.transport)
    # A pipe of our own: uvloop would make a socket, which does not say how many bytes are unread.
    theirs, ours = os.pipe()
    try:
        input, _ = await asyncio.get_running_loop().connect_write_pipe(
            asyncio.Protocol, os.fdopen(ours, "wb", 0)
        )
        try:
            return Started(await _execute(program, theirs), input)
        except BaseException:
            input.close()
            raise
    finally:
        os.close(theirs)


async def _execute(program: Program, stdin: int) -> Process:
    own = {
        name.upper() for name in program.env
    } & NETWORK  # Its HTTPS_PROXY must also outrank our https_proxy.
    env = {name: value for name, value in inherited().items() if name.upper() not in own} | dict(program.env)
    # A bare name is looked up here because on Windows `npx` is really npx.cmd.
    is_bare = os.sep not in program.command
    process = await asyncio.create_subprocess_exec(
        (is_bare and shutil.which(program.command, path=env.get("PATH"))) or program.command,
        *program.args,
        stdin=stdin,
        stdout=PIPE,
        stderr=PIPE,
        env=env,
        cwd=program.cwd,
        limit=_READ_AHEAD,
        **reaper.OWN_SESSION,
    )
    reaper.watch(process.pid)
    return process
