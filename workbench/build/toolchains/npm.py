"""Installing the npm packages that a package.json and its lock file pin."""

import hashlib
import json
import shutil
from pathlib import Path

import workbench.build.processes as processes
from gateway.environment import NO_DOWNLOADS
from gateway.files import cache_dir
from workbench.build.progress import Progress, to_stderr
from workbench.build.toolchains.installs import ToolchainError, install_once
from workbench.build.toolchains.programs import environment, provide

MANIFESTS = ("package.json", "package-lock.json")


def packages_home(folder: Path) -> Path:
    """Where the packages that `folder` pins are, or will be."""
    pins = hashlib.sha256(b"".join((folder / name).read_bytes() for name in MANIFESTS))
    return cache_dir("npm") / pins.hexdigest()[:16]


async def provide_packages(folder: Path, progress: Progress | None = None) -> Path:
    """A folder in the cache with copies of the two manifests and their `node_modules`.

    The packages' install scripts are not run.
    """
    home, report = packages_home(folder), progress or to_stderr
    if home.is_dir():
        return home
    lock = json.loads((folder / "package-lock.json").read_bytes())
    what = f"the npm bundle '{lock.get('name', folder.name)}'"

    async def fill(staging: Path) -> None:
        env = environment(await provide("node", report))
        report(f"Installing {what}, once, into {home}")
        for name in MANIFESTS:
            shutil.copyfile(folder / name, staging / name)
        npm = shutil.which("npm", path=env["PATH"]) or "npm"
        flags = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--include=dev")
        finished = await processes.run(npm, "ci", *flags, "--loglevel=error", cwd=staging, env=env)
        if not finished.ok:
            cause = "\n".join(finished.stderr.strip().splitlines()[:8])
            raise ToolchainError(f"npm could not install what {folder / 'package-lock.json'} pins:\n{cause}")
        size = sum(path.lstat().st_size for path in staging.rglob("*"))
        report(f"Unpacked {size / 1e6:.0f} MB")

    by_hand = f"Run this once without {NO_DOWNLOADS}, or set WORKBENCH_CACHE to a cache that has it."
    await install_once(home, fill, what=what, by_hand=by_hand, progress=report)
    return home
