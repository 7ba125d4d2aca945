"""Who uses the gateway: setting up an agent, the callers, and the marks that their calls have left."""

import asyncio
from contextlib import suppress
from typing import Any

from gateway.model.errors import Error
from gateway.service import holders
from workbench.agents.recipe import Recipe
from workbench.agents.recipes import AGENTS
from workbench.callers import callers_in
from workbench.studio.panels.base import edit_command, one_line, side_command, view
from workbench.studio.panels.gateway import LivePanel

SHOWN_MARKS = 100

_HOLDERS = {
    holders.CALLER: "all calls",
    holders.SAMPLES: "calls sent from a cell",
    holders.UNRECORDED: "calls that name no conversation",
}


class AgentsPanel(LivePanel):
    name = "agents"
    steps = {"add_caller": "Add the caller {name}", "remove_caller": "Remove the caller {name}"}  # noqa: RUF012
    wording = {  # noqa: RUF012
        r"or pass --no-model": "or clear the box for the model's traffic",
        r"Give that your model server as its inference upstream": "Start the gateway with its Model server",
        r"^(?:workbench\.toml: )?callers\.[^:]*: (?=\w)": "Caller: ",
    }

    @view("connect")
    def connect(self) -> dict[str, Any] | None:
        if not ((status := self.live.status) and (gateway := self.live.gateway)):
            return None
        return {
            "config": status.client_config,
            "agents": [[name, agent.title] for name, agent in AGENTS.items()],
            "namespaces": status.namespaces,
            "is_local": gateway.hub is None,
        }

    @view("callers")
    def callers(self) -> list[dict[str, Any]]:
        """Those in the files, and those in force. `state` says where the two differ."""
        status = self.live.status
        written = in_force = {each["name"]: each for each in status.callers} if status else {}
        with suppress(Error, OSError):  # The Studio says what is wrong with the file.
            written = {each["name"]: each for each in callers_in(self.files.settings)}

        def state(name: str) -> str | None:
            if not status or written.get(name) == in_force.get(name):
                return None
            return "removed" if name not in written else "changed" if name in in_force else "added"

        return [each | {"state": state(name)} for name, each in (in_force | written).items()]

    @view("marked")
    def marks(self) -> dict[str, Any]:
        marks = status.marks if (status := self.live.status) else []
        shown = [each | {"title": _title(each["holder"])} for each in marks[:SHOWN_MARKS]]
        return {"shown": shown, "total": len(marks)}

    async def _recipe(self, agent: str, **choices: Any) -> Recipe:
        return await self.live.ask(lambda gateway: gateway.connect(agent, **choices))

    @side_command
    async def recipe(self, agent: str, caller: str | None, namespace: str, model: bool = True) -> Any:
        recipe = await self._recipe(agent, caller=caller, namespace=namespace, model=model)
        steps = [{"heading": step.heading, "text": step.text} for step in recipe.steps]
        notes = list(map(self.workspace.wording.reword, recipe.notes))
        return {"tried": bool(recipe.tried_with), "notes": notes, "steps": steps}

    @side_command
    async def install(self, agent: str, caller: str | None, namespace: str, model: bool = True) -> list[str]:
        """It writes the agent's own files, and none that the Studio reads."""
        recipe = await self._recipe(agent, caller=caller, namespace=namespace, model=model)
        return (await asyncio.to_thread(recipe.install)).done

    @edit_command
    def add_caller(self, name: str, key_variable: str, roles: str = "", namespaces: str = "") -> None:
        self.project.add_caller(
            name.strip(),
            key_variable.strip(),
            roles=_items(roles),
            namespaces=_items(namespaces),
        )

    @edit_command
    def remove_caller(self, name: str) -> None:
        self.project.remove_caller(name)

    @side_command
    async def clear_marks(self, caller: str, holder: str) -> None:
        await self.live.change(lambda gateway: gateway.clear_marks({"caller": caller, "holder": holder}))


def _title(holder: str) -> str:
    own = holder.removeprefix(holders.SHADOW)
    return _HOLDERS.get(own, one_line(own, 80)) + ("" if own == holder else ", in audit mode")


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()
