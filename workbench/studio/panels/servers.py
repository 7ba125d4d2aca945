"""The MCP servers behind the gateway: those in the files, and those that it runs with."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.config.client_file import read_client_file
from gateway.model.errors import Error
from gateway.service.declared import own_servers
from workbench.display import printable
from workbench.studio.panels.base import edit_command, view
from workbench.studio.panels.gateway import LivePanel
from workbench.studio.tracking import reading


class ServersPanel(LivePanel):
    name = "servers"
    steps = {"attach": "Attach the server {name}", "detach": "Detach the server {name}"}  # noqa: RUF012
    wording = {r"^servers\.[\w.-]+\.url: ": "URL: ", r"^servers\.[\w.-]+\.namespace: ": "Namespace: "}  # noqa: RUF012

    @view("servers")
    def rows(self) -> list[dict[str, Any]]:
        """`tools` is None for one that the gateway does not have."""
        rows: dict[str, dict[str, Any]] = {}
        knows_all = False
        with suppress(Error, OSError):  # The Studio says what is wrong with the files.
            settings = self.files.settings
            for name, written in own_servers(self.files.config, settings):
                rows[name] = {"namespace": written.namespace, "can_detach": name in settings.servers}
            knows_all = not settings.mcp_servers
            rows = {name: {} for name in self._in_client_file()} | rows
        status = None if self.live.is_silent else self.live.status
        if not status and (gateway := self.live.gateway):  # Start gives them again.
            rows |= {name: {"given": True} for name in gateway.given_servers if name not in rows}
        for server in status.overview.servers if status else ():
            rows[server["name"]] = rows.get(server["name"], {}) | {
                **{key: server.get(key) for key in ("namespace", "tools", "available", "given")},
                "is_unwritten": knows_all and not (server["name"] in rows or server["given"]),
                "message": printable(server.get("statusMessage") or ""),
            }
        return [{"name": name, "tools": None} | row for name, row in rows.items()]

    @reading
    def _in_client_file(self) -> list[str]:
        path = self.files.settings.mcp_servers
        return list(read_client_file(Path(path), self.files.root).entries) if path else []

    def watched(self) -> list[Path]:
        with suppress(Error, OSError):
            if path := self.files.settings.mcp_servers:
                return [Path(path)]
        return []

    @edit_command
    def attach(self, name: str, server: str, namespace: str = "", token_variable: str = "") -> None:
        name, gateway = name.strip(), self.live.gateway
        if gateway and name in gateway.given_servers:
            raise Error(f"The gateway was given a server named '{name}' at its launch. Choose another name.")
        given = {"namespace": namespace.strip(), "token_variable": token_variable.strip()}
        self.project.attach(name, server, **{key: it for key, it in given.items() if it})

    @edit_command
    def detach(self, name: str) -> None:
        self.project.detach(name)
