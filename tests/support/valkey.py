"""A real Valkey server on a loopback port, which a test can stop and start again."""

import socket
import subprocess
import time

import redis

from workbench.build.toolchains import program


class Valkey:
    def __init__(self, folder, *options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self._command = [program("valkey-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--dir", str(folder), "--save", "", *options]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *details):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            try:
                return self.command("PING")
            except redis.AuthenticationError:
                return None
            except redis.ConnectionError:
                time.sleep(0.02)
        raise RuntimeError("valkey-server did not start")

    def command(self, *words):
        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*words)

    def kill(self):
        self.process.kill()
        self.process.wait()
