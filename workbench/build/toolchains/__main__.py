"""`python -m workbench.build.toolchains opa` installs a program and links it beside Python, for an export."""

import sys
from pathlib import Path

from gateway.model.errors import Error
from workbench.build import toolchains


def install(name: str) -> None:
    program = toolchains.program(name)
    for each in (program, *([program.with_name("npm")] if name == "node" else [])):
        if (link := Path(sys.executable).with_name(each.name)) != each:
            link.unlink(missing_ok=True)
            link.symlink_to(each)


if __name__ == "__main__":
    try:
        for argument in sys.argv[1:]:
            install(argument)
    except Error as error:
        sys.exit(str(error))
