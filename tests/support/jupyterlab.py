"""A real JupyterLab with one notebook, open in a Chrome-like browser."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import need_browser

PATIENCE_MS = 180_000
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]


class Lab:
    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.outside = []
        """Every request that the page made beyond loopback."""
        self.errors = []
        page.on("request", self._note)
        page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))

    def _note(self, request):
        address = urlsplit(request.url)
        if address.scheme not in ("blob", "data") and address.hostname != "127.0.0.1":
            self.outside.append(request.url)

    def command(self, name, **arguments):
        script = "async ([name, args]) => void await jupyterapp.commands.execute(name, args)"
        self.page.evaluate(script, [name, arguments])

    def ready(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run(self, code, cell=0):
        """Put code in a cell, run it to its end, and return its output area."""
        self.page.evaluate(
            """async ([code, index]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = index;
                notebook.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            [code, cell],
        )
        return self.page.locator(".jp-CodeCell .jp-OutputArea").nth(cell)

    def studio(self, code, cell=0):
        studio = self.run(code, cell).locator(".studio")
        expect(studio).to_be_visible()
        return studio

    def cells(self):
        return self.page.evaluate(
            "[...jupyterapp.shell.currentWidget.model.cells].map(c => [c.type, c.sharedModel.source])"
        )

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.ready()

    def reload(self):
        self.command("docmanager:save")
        self.page.reload()
        self.ready()


@contextmanager
def jupyterlab(folder, width=1280, height=900):
    """Its settings, workspaces and runtime files are its own, under `folder`."""
    browser_path = need_browser()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell() for _ in range(2)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "workbench.ipynb")
    home, token = folder / ".jupyter", secrets.token_hex(16)
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = os.environ | {name: str(home / name.lower()) for name in places} | {"JUPYTER_TOKEN": token}
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly"]
    expect.set_options(timeout=PATIENCE_MS)

    with ExitStack() as stack:
        log = stack.enter_context((folder / ".lab.log").open("w"))
        command = [sys.executable, "-m", "workbench", "lab", str(folder), *options]
        server = subprocess.Popen(command, env=env, stdout=log, stderr=log, cwd=folder)
        stack.callback(server.wait, 60)
        stack.callback(server.terminate)
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=browser_path, args=QUIET)
        stack.callback(browser.close)
        context = browser.new_context(viewport={"width": width, "height": height})
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.set_default_timeout(PATIENCE_MS)
        lab = Lab(context.new_page(), folder)
        lab.page.on("dialog", lambda dialog: dialog.accept())
        lab.page.goto(
            f"http://127.0.0.1:{_port(server, home, folder)}/lab/tree/workbench.ipynb?token={token}"
        )
        lab.ready()
        yield lab


def _port(server, home, folder):
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        for file in home.glob("jupyter_runtime_dir/jpserver-*.json"):
            if text := file.read_text():
                return json.loads(text)["port"]
        time.sleep(0.2)
    raise AssertionError((folder / ".lab.log").read_text())
