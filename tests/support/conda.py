"""Programs from conda-forge that only the tests need. `python -m tests.support.conda SPEC` prints one."""

import os
import re
import shutil
import sys

from gateway.files import cache_dir
from workbench import bridge
from workbench.build.progress import to_stderr
from workbench.build.toolchains.conda import install_packages
from workbench.build.toolchains.installs import install_once


def conda_program(spec):
    """The path of the program that is named as its package is. It is installed once, in the cache."""
    name, home = spec.split()[0], cache_dir("toolchains") / re.sub(r"[^\w.]+", "-", spec).strip("-.")

    async def fill(staging):
        await install_packages([spec], staging, home, spec, to_stderr)

    bridge.wait(install_once(home, fill, what=spec, by_hand="Allow downloads once.", progress=to_stderr))
    folders = os.pathsep.join(str(home / folder) for folder in ("bin", "Library/bin", "."))
    program = shutil.which(name, path=folders)
    assert program, f"{home} holds no {name}. Delete that folder."
    return program


if __name__ == "__main__":
    import tests.conftest  # noqa: F401 - it chooses the tests' own cache

    print(conda_program(sys.argv[1]))
