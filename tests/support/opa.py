"""A real OPA server on loopback."""

import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.support.judging import unused_port
from workbench.build import toolchains


@contextmanager
def opa_server(*arguments, trust=None):
    """Yields its URL. With `trust`, an SSL context, the arguments must set up TLS."""
    address = f"127.0.0.1:{unused_port()}"
    url = f"{'https' if trust else 'http'}://{address}"
    command = [toolchains.program("opa"), "run", "--server", "--skip-version-check", "--addr", address]
    with subprocess.Popen([*command, "--log-level", "error", *arguments]) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, "OPA stopped"
                try:
                    httpx.get(f"{url}/health", verify=trust or False, trust_env=False)
                    break
                except httpx.TransportError:
                    time.sleep(0.05)
            yield url
        finally:
            process.terminate()
