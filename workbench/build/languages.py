"""Which compiler builds which language."""

from importlib import import_module
from typing import cast

from workbench.build.compiler import Compiler
from workbench.build.source import ActionSource


def compiler_for(source: ActionSource) -> Compiler:
    package = "javascript" if source.language in ("js", "ts") else source.language
    return cast(Compiler, import_module(f"workbench.build.{package}"))
