"""Bundles the Studio's front end whenever the package is built. `python hatch_build.py` does it alone."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
STUDIO = ROOT / "workbench" / "studio"

# esbuild's own launcher is a script or a binary depending on how it was installed. Its API is the same.
_ESBUILD = """
require("esbuild").buildSync({
  entryPoints: [process.argv[1]], outfile: process.argv[2], nodePaths: [process.env.NODE_PATH],
  bundle: true, minify: true, format: "esm", target: "es2022", loader: { ".css": "text" },
  jsx: "automatic", jsxImportSource: "preact", logLevel: "warning",
});
"""


def bundle() -> None:
    """Node and the pinned npm packages come from the user's cache, and are installed there if need be."""
    sys.path.insert(0, str(ROOT))
    from workbench.build import toolchains

    packages = toolchains.npm_packages(STUDIO / "frontend")
    node = toolchains.program("node")
    subprocess.run(
        [node, "-e", _ESBUILD, STUDIO / "frontend" / "main.jsx", STUDIO / "static" / "studio.js"],
        cwd=packages,
        env={**toolchains.environment(node), "NODE_PATH": os.fspath(packages / "node_modules")},
        check=True,
    )


class StudioBundle(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        bundle()


if __name__ == "__main__":
    bundle()
