"""`workbench serve` as a process of its own, with a client for each listener."""

import re
import subprocess
import sys

from workbench.client import Client


class Served:
    """It has the members of a launch's handle that say where a client connects."""

    def __init__(self, folder, *flags):
        ports = ["--management", "0", "--mcp", "0", "--inference", "0", "--grace-seconds", "0"]
        command = [sys.executable, "-m", "workbench", "serve", *ports, *map(str, flags)]
        self._process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        banner = "".join(self._process.stdout.readline() for _ in range(4))
        assert "Ready" in banner, "The gateway did not start."
        management, self._mcp, inference = re.findall(r"http://[\d.:]+", banner)
        self.api, self.inference_url = Client(management), f"{inference}/v1"

    def mcp_url(self, namespace="default"):
        return f"{self._mcp}/{namespace}/mcp"

    def stop(self, *, kill=False):
        (self._process.kill if kill else self._process.terminate)()
        self._process.communicate()
        self.api.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
