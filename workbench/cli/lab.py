"""`workbench lab`."""

import json
import os
from pathlib import Path

import click

from gateway.files import cache_dir, write_atomic
from workbench.resources import NOTEBOOKS

_NO_NEWS = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[DIR] [JUPYTER OPTIONS]")
def lab(arguments: tuple[str, ...]) -> None:
    """Open JupyterLab on the quick start, or on a project's own notebook.

    The tutorials are copied into DIR (default: evaluator-lab). Copies that are already there are kept.
    """
    from jupyterlab.labapp import LabApp

    options = list(arguments)
    folder = Path(options.pop(0) if options and not options[0].startswith("-") else "evaluator-lab")
    first = folder / "workbench.ipynb"
    if not first.exists():
        first = copy_tutorials(folder)[0]

    settings = cache_dir("lab-settings")
    write_atomic(settings / "overrides.json", json.dumps(_NO_NEWS))
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--allow-root")  # As in a container.
    LabApp.launch_instance(  # type: ignore[no-untyped-call]
        [
            f"--ServerApp.root_dir={folder.resolve()}",
            f"--LabApp.default_url=/lab/tree/{first.name}",
            f"--LabApp.app_settings_dir={settings}",
            *options,
        ]
    )


def copy_tutorials(folder: Path) -> list[Path]:
    copies = {folder / notebook.name: notebook for notebook in sorted(NOTEBOOKS.glob("*.ipynb"))}
    for copy, notebook in copies.items():
        if not copy.exists():
            write_atomic(copy, notebook.read_bytes())
    return list(copies)
