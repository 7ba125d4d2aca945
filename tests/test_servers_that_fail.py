"""What the commands and a gateway's clients are told of a server that does not work."""

# ruff: noqa: F811
import json

from tests.support.deployments import here  # noqa: F401
from tests.support.judging import unused_port
from tests.support.services import eventually

KEY = "a-key-that-must-stay-hidden"
EXITS = {
    "command": "{python}",
    "args": ["-c", "import os, sys; sys.exit('No such folder\\x1b[2J for ' + os.environ['KEY'])"],
    "env": {"KEY": KEY},
}


async def test_the_commands_print_a_servers_output_once_and_a_gateway_only_logs_it(here):
    gateway = await here.serve(servers={"broken": EXITS})
    await eventually(lambda: "No such folder" in here.log())
    answers = [await gateway.rpc("tools/list"), await gateway.call("broken__read")]
    assert "No such folder" not in json.dumps(answers)

    for command, expected in ((("tools", "save"), 2), (("doctor",), 1)):
        status, output = await here.command(*command)
        assert (status, output.count("No such folder")) == (expected, 1), output
        assert "status 1" in output
        assert not any(text in output for text in ("gateway's log", KEY, "\x1b"))
    assert "works   server ops: 1 tool\n" in output and "fails   server broken\n" in output


async def test_the_doctor_goes_on_after_a_server_that_fails(here):
    (here.folder / "wanaku.yaml").write_text(json.dumps(here.config))
    assert (await here.command("doctor"))[0] == 0
    here.config["forwards"].insert(0, {"name": "down", "address": f"http://127.0.0.1:{unused_port()}/mcp"})
    (here.folder / "wanaku.yaml").write_text(json.dumps(here.config))
    (here.folder / "workbench.toml").write_text('[servers.absent]\ncommand = "./no-such-program"\n')
    status, output = await here.command("doctor")
    assert status == 1
    for words in ("fails   server down", "could not connect", "works   server ops", "program was not found"):
        assert words in output


async def test_a_wrong_model_server_is_answered_with_the_flag_that_names_it(here):
    gateway = await here.serve("--inference-upstream", f"http://127.0.0.1:{unused_port()}")
    answer = await gateway.inference.get("/v1/models")
    assert answer.status_code == 502 and "--inference-upstream" in answer.text
