"""`workbench approvals` and `workbench marks`, against a real `workbench serve`."""

import asyncio
import os
import pty
import re
import sys
from subprocess import PIPE

import pytest
from click.testing import CliRunner

from tests.gateway.service.test_effects import RULES_ALONE, A, question, rule
from tests.support.mcp_scripted import tool
from tests.support.services import eventually
from workbench.cli import main


async def run(*arguments, input=None, **variables):
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, input, variables)
    return result.exit_code, result.output


@pytest.fixture
def here(here):
    here.upstream.tools.append(tool("write"))
    rules = [
        rule("people", "ask", "write", ask={"wait_seconds": 0}),
        rule("marking", "mark", "write", mark="wrote"),
    ]
    here.config |= {"governance": RULES_ALONE, "action_policy": {"rules": rules}}
    return here


async def set_up(here, monkeypatch):
    """As `new-key` says."""
    _, output = await run("approvals", "new-key", "lead")
    [key], [flag] = re.findall(r"wb-approver-\w+", output), re.findall(r"--approver \S+", output)
    gateway = await here.serve(*flag.split())
    monkeypatch.setenv("WORKBENCH_HOST", f"localhost:{gateway.management.base_url.port}")
    return gateway, key


async def test_list_show_approve_deny_and_clear(here, monkeypatch):
    gateway, key = await set_up(here, monkeypatch)
    plain, hiding = (
        await question(gateway, {"text": "\x1b[2J\u202e"}),
        await question(gateway, {"password": "x; y"}),
    )
    assert re.findall(r"ap-\w+", (await run("approvals", "list"))[1]) == [plain, hiding]
    _, shown = await run("approvals", "show", plain)
    assert r'"\u001b[2J\u202e"' in shown and "rule people" in shown and "invisible" in shown

    status, output = await run("approvals", "approve", plain, input=key)
    assert status == 2 and "takes an approver's key" in output
    with_key = ("--key-file", "-", "--no-auth")
    for flags in (with_key, with_key[:2]):  # Without the management token, and with it.
        status, output = await run("approvals", "approve", plain, *flags, input="wrong")
        assert status == 2 and "no approver with that key" in output and "approvals new-key" in output
    _, output = await run("approvals", "approve", plain, *with_key, input=key)
    ends = (await gateway.get(f"/approvals/{plain}"))["expires_at"]
    assert f"lead has approved {plain}.\nThe call runs only if its agent is still waiting" in output
    assert output.endswith(f"before {ends}.\n") and not here.upstream.bodies("tools/call")
    assert await gateway.call("write", {"text": "\x1b[2J\u202e"}, headers=A) == "ok"

    status, output = await run("approvals", "approve", hiding, *with_key, input=key)
    assert status == 2 and "--reveal" in output and "x; y" not in output
    assert "x; y" in (await run("approvals", "show", hiding, "--reveal", *with_key, input=key))[1]
    _, output = await run("approvals", "deny", hiding, *with_key, input=key)
    assert output.index('"arguments"') < output.index(f"lead has denied {hiding}") and "x; y" not in output
    status, output = await run("approvals", "list", *with_key, "--host", "http://gate.invalid", input=key)
    assert status == 2 and "Use https" in output

    assert re.search(r"\(anonymous\) +conversation a +wrote", (await run("marks", "list"))[1])
    assert await run("marks", "clear", "conversation", "a") == (0, "Cleared wrote.\n")
    assert await run("marks", "list", "--holder", "conversation a") == (0, "No marks.\n")


async def test_without_an_approver_the_refusal_and_the_command_say_how_to_add_one(here, monkeypatch):
    gateway = await here.serve()
    monkeypatch.setenv("WORKBENCH_HOST", str(gateway.management.base_url))
    id = await question(gateway)
    assert await gateway.says("approvals new-key", "write", headers=A)
    for command in (["list"], ["approve", id]):
        assert "approvals new-key" in (await run("approvals", *command))[1]


async def test_a_key_given_to_the_gateway_by_mistake_is_refused_and_not_repeated(here):
    status, output = await here.command("serve", "--approver", "lead=wb-approver-abc")
    assert status == 2 and "Never give" in output and "wb-approver-abc" not in output


@pytest.mark.parametrize("flags", [["--no-auth"], [], ["--key-file", "-"]])
async def test_watching_in_a_terminal_checks_the_key_and_takes_no_answer_by_accident(
    here, monkeypatch, flags
):
    gateway, key = await set_up(here, monkeypatch)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "workbench", "approvals", "watch", *flags),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
    )
    screen = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))

    async def reply(prompt, text, times=1):
        await eventually(lambda: screen.count(prompt.encode()) == times)
        os.write(ours, f"{text}\n".encode())

    try:
        await reply("Your approver's key", "typo")
        await reply("Your approver's key", key, 2)
        await reply("Watching", "approve")
        assert b"no approver with that key" in screen and b"You answer as lead." in screen
        first, second = await question(gateway, {"n": 1}), await question(gateway, {"n": 2})
        await reply("Your answer", "deny")
        await reply("Your answer", "approve", 2)
        await eventually(lambda: f"approved {second}".encode() in screen)
        assert f"denied {first}".encode() in screen and key.encode() not in screen

        third, fourth = [await question(gateway, {"password": word}) for word in ("x; y", "x; z")]
        await reply("Your answer", "approve", 3)
        await reply("Your answer", "reveal", 4)
        assert (await gateway.get(f"/approvals/{third}"))["status"] == "pending"
        await reply("Your answer", "Approve", 5)
        await reply("Your answer", "approve-hidden", 6)
        await eventually(lambda: f"approved {fourth}".encode() in screen)
        assert f"approved {third}".encode() in screen and b"x; y" in screen and b"x; z" not in screen

        fifth = await question(gateway, {"password": "x; w"})
        await eventually(lambda: screen.count(b"Your answer") == 7)
        assert (await run("approvals", "deny", fifth, "--key-file", "-", input=key))[0] == 0
        await reply(f"{fifth} was answered by lead, and is denied. Type skip", "reveal")
        sixth = await question(gateway, {"n": 6})
        await eventually(lambda: sixth.encode() in screen)  # It did not ask about the denied one again.
    finally:
        asyncio.get_running_loop().remove_reader(ours)
        process.kill()
        await process.wait()
        os.close(ours)
        os.close(theirs)


async def test_watching_without_a_terminal_checks_the_key_and_says_that_it_takes_no_answers(
    here, monkeypatch
):
    _, key = await set_up(here, monkeypatch)
    command = ("approvals", "watch", "--key-file", "-")
    status, output = await run(*command, input="wrong")
    assert status == 2 and "no approver with that key" in output
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "workbench", *command, stdin=PIPE, stderr=PIPE
    )
    try:
        process.stdin.write(f"{key}\n".encode())
        assert b"only shows calls" in await process.stderr.readline()
    finally:
        process.kill()
        await process.communicate()
