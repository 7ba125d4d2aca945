import json
import sys

import pytest

from gateway.model.errors import Error
from workbench.launch.attach import attached
from workbench.launch.options import Options


def test_names_namespaces_and_variables(tmp_path):
    file = tmp_path / "servers.json"
    file.write_text(json.dumps({"mcpServers": {"npx": {"command": "npx", "args": ["a"]}}}))
    options = Options(
        "wanaku.yaml",
        mcp_servers=[str(file)],
        forwards=["http://box:1/mcp?key=a", "http://box:2/mcp", "ops/db=http://box:3/mcp"],
        commands=["DEBUG=1 npx -y 'two words' --a=b", "own={python} server.py"],
        directory=str(tmp_path),
    )
    found = {each.name: each for each in attached(options)}
    assert list(found) == ["npx", "box", "box-2", "db", "npx-2", "own"]
    assert (found["box"].address, found["db"].namespace) == ("http://box:1/mcp?key=a", "ops")
    assert (found["npx-2"].args, found["npx-2"].env) == (("-y", "two words", "--a=b"), {"DEBUG": "1"})
    assert (found["own"].command, found["own"].cwd) == (sys.executable, str(tmp_path))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"commands": ["npx 'open"]}, "quotes"),
        ({"commands": ["files="]}, "empty"),
        ({"commands": ["OPS/files=npx"]}, "a namespace is"),
        ({"forwards": ["ftp://me:made-up@box"]}, "http://"),
    ],
)
def test_mistakes(given, cause):
    with pytest.raises(Error, match=cause) as error:
        attached(Options("wanaku.yaml", **given))
    assert "made-up" not in str(error.value)
