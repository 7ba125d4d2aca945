"""Serving with llama.cpp, which takes any flag and any chat template."""

from pathlib import Path

import httpx

from workbench.build import toolchains
from workbench.launch.local_model.options import Options
from workbench.launch.local_model.server import HOST, Server, claimed_port
from workbench.launch.local_model.steps import Steps
from workbench.launch.local_model.threads import default_threads


def serve(name: str, file: Path, options: Options, port: int | None, steps: Steps) -> tuple[str, Server]:
    program = toolchains.program("llama-server", steps.report)
    if program.is_relative_to(toolchains.TOOLS["llama-server"].home):
        steps.report(
            "On x86, conda-forge's llama.cpp is many times slower than Ollama. "
            "Leave out args= and server=, or put another llama-server on PATH."
        )
    environment = toolchains.environment(program)
    environment.pop("LLAMA_API_KEY", None)  # The connection carries no key.
    ours = {
        "--ctx-size": options.context,
        "--n-predict": options.max_tokens,
        "--threads": options.threads or default_threads(),
    }
    flags = [text for flag, value in ours.items() if flag not in options.args for text in (flag, str(value))]
    with claimed_port(name, port, steps) as port:
        listening = ("--host", HOST, "--port", str(port), "--alias", name, "--no-webui", "--no-slots")
        server = Server(
            [program, "--model", file, "--offline", *flags, *options.args, *listening], environment, port
        )
        advice = "Check that the model is whole and fits in memory, and any args=."
        with server.closed_on_error():
            server.wait_until(
                lambda: _is_healthy(server), steps, f"llama.cpp could not serve {name}. {advice}"
            )
    return name, server


def _is_healthy(server: Server) -> bool:
    try:
        return httpx.get(f"{server.origin}/health", trust_env=False, timeout=2).is_success
    except httpx.TransportError:
        return False
