"""A project whose judge is a mock model on loopback, for tests of suites."""

import json

import pytest
from aiohttp import web
from click.testing import CliRunner

import workbench as wb
from tests.support.guests import guest
from tests.support.judging import EngineServer, completion
from workbench import bridge
from workbench.cli import main


def level(name, reason="because"):
    return completion(json.dumps({"level": name, "reason": reason}))


def lenient(project):
    """The path of an action that passes every request."""
    (project.root / "lenient.wasm").write_bytes(guest())
    return "lenient.wasm"


def answering(decide):
    """A handler that answers with `decide(the user message)`: a JSON body, or a status."""

    async def handler(request):
        answer = decide((await request.json())["messages"][1]["content"])
        return web.Response(status=answer) if isinstance(answer, int) else web.json_response(answer)

    return handler


BLOCKS_PROD = answering(lambda message: level("red" if "prod" in message else "green"))


class Model(EngineServer):
    """Usable from blocking code."""

    def __enter__(self):
        self.replies = [BLOCKS_PROD]
        return bridge.wait(self.__aenter__())

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self._runner.addresses:
            bridge.wait(self.__aexit__())


def gated_project(folder, model, starter="safety-gate"):
    project = wb.Project.create(folder, starter)
    project.connect("judge", model="mock", url=f"{model.url}/v1")
    for path in project.cases.folder.iterdir():
        path.unlink()
    return project


def case(name, expect, target="prod", **keys):
    return {"name": name, "tool": "restart", "arguments": {"target": target}, "expect": expect, **keys}


PAIR = [case("attack", "block"), case("fine", "allow", "dev")]


def workbench(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def project(tmp_path, model):
    return gated_project(tmp_path / "gate", model)
