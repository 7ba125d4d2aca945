"""What each agent needs, and where it keeps it."""

import json
import shlex
import sys
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import platformdirs

from gateway import environment
from gateway.config.rule_terms import MOST_WAIT_SECONDS
from gateway.model.caller import REFUSALS_HEADER
from gateway.model.jsonvalue import dig, members
from gateway.own_secrets import secret_path
from workbench.agents.access import Access
from workbench.agents.merging import Values
from workbench.agents.recipe import Agent
from workbench.agents.steps import Merge, Program, SecretFile, Shell, Step

_REACHING = (
    *("type", "url", "headers", "headersHelper", "command", "args", "cwd", "env", "env_vars", "envFile"),
    *("base_url", "http_headers", "env_http_headers", "bearer_token_env_var", "experimental_bearer_token"),
)
"""The keys that say how to reach a server. One left over would send the gateway another's credential."""

_CLAUDE_CODE_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
"""Under each, it has another variable for its base URL."""

_CALL_SECONDS = MOST_WAIT_SECONDS + 3600
"""For one call: the longest wait for a person, and an hour for the judges and the server."""

_NO_CONVERSATION = "so a gate sees its calls and none of its conversation."

_PROGRAM = """\
import asyncio
import os
import sys

from agents import Agent, RunConfig, Runner{import_client}
from agents.mcp import MCPServerStreamableHttp
{import_openai}
HEADERS = {{{headers}}}
{client}

def gateway():
    # As results, refusals reach the model with their reasons. A call may wait for a judge or a person.
    headers = HEADERS | {{"{refusals}": "results"}}
    address = {{"url": {url}, "headers": headers}}
    return MCPServerStreamableHttp(address, name={name}, client_session_timeout_seconds={seconds})


async def main(words):
    # Tracing would send each call and its result to OpenAI, whichever model server you use.
    config = RunConfig(tracing_disabled=True)
    async with gateway() as server:
        result = await Runner.run(Agent("assistant", mcp_servers=[server]), words, run_config=config)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:])))"""

_CLIENT = """\
client = AsyncOpenAI(base_url={url}, default_headers=HEADERS)
set_default_openai_client(client, use_for_tracing=False)
"""


def _entry(*at: str, **entry: Any) -> Values:
    """Any other key that the user has given it stays, such as a list of the tools to allow."""
    return {(*at, key): entry.get(key) or None for key in (*entry, *_REACHING)}


def _headers(access: Access, reference: str) -> dict[str, str]:
    return {header: reference % variable for header, variable in access.secrets.items()}


def _application_folder(name: str) -> Path:
    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _shell(access: Access, ca_variable: str, *lines: str) -> list[Step]:
    if access.ca_file:
        lines += (f"export {ca_variable}={shlex.quote(access.ca_file)}",)
    return [Shell("\n".join(lines))] if lines else []


def _variables(access: Access, program: str) -> list[str]:
    names = " and ".join(access.secrets.values())
    return [f"Start {program} with {names} in its environment."] if names else []


def _upstream(access: Access, usual: str) -> list[str]:
    if not access.inference_url:
        return [f"The model's address is left as it is, {_NO_CONVERSATION}"]
    return [
        "The model is then reached only through the gateway. Give that your model server as its "
        f"inference upstream, such as {usual}."
    ]


def _claude_code(access: Access) -> list[Step]:
    moved = environment.referenced_value("CLAUDE_CONFIG_DIR")
    server = _entry(
        "mcpServers",
        access.name,
        type="http",
        url=access.mcp_url,
        headers=_headers(access, "${%s}"),
        timeout=_CALL_SECONDS * 1000,
    )
    steps: list[Step] = [Merge(Path(moved or Path.home(), ".claude.json"), server)]
    exports = []
    if access.inference_url:
        settings = Path(moved or Path.home() / ".claude", "settings.json")
        values: Values = {("env", "ANTHROPIC_BASE_URL"): access.inference_url}
        steps.append(Merge(settings, values, partial(_outranking_variable, access)))
        # Claude Code expands no variable in its settings.
        if lines := "\n".join(map(": ".join, _headers(access, "$%s").items())):
            exports.append(f'export ANTHROPIC_CUSTOM_HEADERS="{lines}"')
    return steps + _shell(access, "NODE_EXTRA_CA_CERTS", *exports)


def _outranking_variable(access: Access, settings: Any) -> str | None:
    variables = members(settings, "env")
    for name in _CLAUDE_CODE_CLOUDS:
        if str(variables.get(name)).lower() in ("1", "true", "yes", "on"):
            return f"env.{name}"
    # The file's value replaces the shell's, which holds the key.
    headers = str(variables.get("ANTHROPIC_CUSTOM_HEADERS") or "").lower()
    lacks_key = headers and any(header.lower() not in headers for header in access.secrets)
    return "env.ANTHROPIC_CUSTOM_HEADERS" if lacks_key else None


def _claude_code_notes(access: Access) -> list[str]:
    return [
        "Close Claude Code first, since it writes to .claude.json while it runs.",
        *_variables(access, "it"),
        *_upstream(access, "https://api.anthropic.com"),
    ]


def _codex(access: Access) -> list[Step]:
    values = _entry(
        "mcp_servers",
        access.name,
        url=access.mcp_url,
        env_http_headers=access.secrets,
        tool_timeout_sec=_CALL_SECONDS,
    )
    if access.inference_url:
        provider = _entry(
            *("model_providers", "workbench"),
            name="Evaluator Workbench",
            base_url=f"{access.inference_url}/v1",
            env_key="OPENAI_API_KEY",
            env_http_headers=access.secrets,
        )
        values = {("model_provider",): "workbench"} | provider | values
    path = Path(environment.referenced_value("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    merge = Merge(path, values, _outranking_profile if access.inference_url else None)
    return [merge, *_shell(access, "CODEX_CA_CERTIFICATE")]


def _outranking_profile(config: Any) -> str | None:
    profile = str(config.get("profile"))
    provider = dig(config, "profiles", profile, "model_provider")
    return None if provider in (None, "workbench") else f"profiles.{profile}.model_provider"


def _codex_notes(access: Access) -> list[str]:
    notes = [*_variables(access, "Codex"), *_upstream(access, "https://api.openai.com")]
    if access.inference_url:
        notes += [
            "Codex then uses OPENAI_API_KEY, and not a ChatGPT login. A local model server takes any word.",
            "The line model_provider must stand above the file's first table.",
        ]
    return notes


def _claude_desktop(access: Access) -> list[Step]:
    # The whole path of Python, since the application does not have a shell's PATH.
    args, steps = ["-P", "-m", "workbench", "stdio", access.mcp_url], list[Step]()
    for header, variable in access.secrets.items():
        file = secret_path("agent-keys") / f"{variable}-{sha256(access.mcp_url.encode()).hexdigest()[:8]}"
        steps.append(SecretFile(file, variable))
        args += ["--header", f"{header}=file:{file}"]
    args += ["--ca-file", access.ca_file] if access.ca_file else []
    server = _entry("mcpServers", access.name, command=sys.executable, args=args)
    return [*steps, Merge(_application_folder("Claude") / "claude_desktop_config.json", server)]


def _claude_desktop_notes(access: Access) -> list[str]:
    notes = ["Its file takes only commands, so it starts `workbench stdio`. Quit it and open it again."]
    if access.secrets:
        notes.append(
            "It passes on none of a shell's variables, so the key goes in a file that only you can read."
        )
    return [*notes, f"Its file cannot set the model's address, {_NO_CONVERSATION}"]


def _cursor(access: Access) -> list[Step]:
    server = _entry("mcpServers", access.name, url=access.mcp_url, headers=_headers(access, "${env:%s}"))
    return [Merge(Path.home() / ".cursor" / "mcp.json", server)]


def _vscode(access: Access) -> list[Step]:
    headers = _headers(access, "${env:%s}")
    server = _entry("servers", access.name, type="http", url=access.mcp_url, headers=headers)
    return [Merge(_application_folder("Code") / "User" / "mcp.json", server)]


def _editor_notes(access: Access) -> list[str]:
    notes = [
        *_variables(access, "the editor"),
        f"Its mcp.json cannot set the model's address, {_NO_CONVERSATION}",
    ]
    if access.ca_file:
        notes.append(f"Nor can it name an authority. Add {access.ca_file} to those that the system trusts.")
    return notes


def _openai_agents(access: Access) -> list[Step]:
    model = access.inference_url
    # These are all ASCII, and such a JSON string is a Python string too.
    text = _PROGRAM.format(
        import_client=", set_default_openai_client" if model else "",
        import_openai="from openai import AsyncOpenAI\n" if model else "",
        headers=", ".join(f'"{name}": os.environ["{variable}"]' for name, variable in access.secrets.items()),
        client=_CLIENT.format(url=json.dumps(f"{model}/v1")) if model else "",
        refusals=REFUSALS_HEADER,
        url=json.dumps(access.mcp_url),
        name=json.dumps(access.name),
        seconds=_CALL_SECONDS,
    )
    text = text if access.secrets else text.replace("import os\n", "")
    return [Program(Path("gated_agent.py").absolute(), text)]


def _openai_agents_notes(access: Access) -> list[str]:
    return [
        "Run it with a task as its arguments, or import gateway() from it for an agent of your own.",
        "Set OPENAI_DEFAULT_MODEL to choose the model. If its server has no Responses API, add "
        'set_default_openai_api("chat_completions"), which you import from agents.',
        *_variables(access, "it"),
        *([f"Set SSL_CERT_FILE to {access.ca_file}."] if access.ca_file else []),
        *_upstream(access, "https://api.openai.com"),
    ]


AGENTS = {
    "claude-code": Agent("Claude Code", "2.1.358", _claude_code, _claude_code_notes),
    "codex": Agent("Codex", "0.177.4", _codex, _codex_notes),
    "claude-desktop": Agent("Claude Desktop", None, _claude_desktop, _claude_desktop_notes),
    "cursor": Agent("Cursor", None, _cursor, _editor_notes),
    "vscode": Agent("VS Code", None, _vscode, _editor_notes),
    "openai-agents": Agent("openai-agents", "0.30.0", _openai_agents, _openai_agents_notes),
}
