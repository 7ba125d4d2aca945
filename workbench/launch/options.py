"""What a gateway process is told. Plain values, since they travel to it as JSON."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

# Lower case, which tells `files=npx ...` from `DEBUG=1 npx ...`.
SERVER_NAME = r"(?:([^\s/=:]+)/)?([a-z0-9][a-z0-9_.-]*)"
KEPT_CALLS = 500
"""How many of the latest calls a notebook can look back on."""


@dataclass(frozen=True)
class Options:
    config: str
    """The path of wanaku.yaml."""
    state: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    challenge: str = field(default_factory=lambda: secrets.token_hex(16))
    """See `gateway.management_token`. It is made here so that all workers have the same."""
    approvers: Sequence[str] = ()
    """Each `NAME=sha256:HASH`."""
    tls_cert: str | None = None
    tls_key: str | None = None
    proxy_authenticates: bool = False
    hosts: Sequence[str] = ()
    forwards: Sequence[str] = field(default=(), repr=False)
    """Each `[[NAMESPACE/]NAME=]URL`."""
    commands: Sequence[str] = field(default=(), repr=False)
    """Each `[[NAMESPACE/]NAME=]COMMAND LINE`."""
    mcp_servers: Sequence[str] = ()
    inference_upstream: str | None = None
    reload: bool = False
    log_level: str = "info"
    log_file: str | None = None
    grace_seconds: int = 20
    for_notebook: bool = False
    resumes: bool = False
    """A rollback or a hot update that was in force at the last stop stays so."""
    proxy_prefix: str | None = None
    """The Jupyter server's base path, behind a hub."""
    directory: str = "."
    """Where `commands` run."""
