"""A wheel of the very code that is running, for a machine that only serves. No index has this package."""

import base64
import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

import gateway
from workbench import resources
from workbench.export.requirements import PACKAGE, pin

PATTERN = "evaluator_workbench-*.whl"

_LEFT_OUT = {"__pycache__", "node_modules", "_data", "starters", "studio"}
_TAG = "py3-none-any"


class Wheel(NamedTuple):
    name: str
    version: str
    content: bytes


def gateway_wheel(requirements: Iterable[Requirement]) -> Wheel:
    """The same code gives the same bytes."""
    files = {name: path.read_bytes() for name, path in sorted(_sources())}
    declared = "".join(f"Requires-Dist: {each}\n" for each in requirements)
    # pip installs nothing over the same version, so other code must have another.
    digest = hashlib.sha256((_record(files) + declared).encode()).hexdigest()[:12]
    version = f"{pin(PACKAGE).partition('==')[2]}+gateway.h{digest}"
    stem, own = PATTERN.replace("*.whl", version), metadata.metadata(PACKAGE)
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {PACKAGE}\nVersion: {version}\n"
        f"License: {own['License-Expression']}\nRequires-Python: {own['Requires-Python']}\n{declared}",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: {PACKAGE}\nRoot-Is-Purelib: true\nTag: {_TAG}\n",
        "entry_points.txt": "[console_scripts]\nworkbench = workbench.cli.gateway_only:main\n",
    }
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    for file in metadata.files(PACKAGE) or ():
        if file.parent.name == "licenses":
            files[f"{stem}.dist-info/{file.name}"] = file.read_binary()
    record = f"{stem}.dist-info/RECORD"
    files[record] = f"{_record(files)}{record},,\n".encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return Wheel(f"{stem}-{_TAG}.whl", version, packed.getvalue())


def _sources() -> Iterator[tuple[str, Path]]:
    roots = {
        "gateway": Path(gateway.__file__).parent,
        "workbench": Path(resources.__file__).parent,
        "workbench/_data/wit": resources.WIT,
        "workbench/_data/actions/dist": resources.ACTIONS / "dist",
    }
    for prefix, root in roots.items():
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name not in _LEFT_OUT and name[0] != "."]
            for path in (Path(folder, name) for name in names if name[0] != "."):
                yield f"{prefix}/{path.relative_to(root).as_posix()}", path


def _record(files: dict[str, bytes]) -> str:
    def digest(content: bytes) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")

    return "".join(f"{name},sha256={digest(content)},{len(content)}\n" for name, content in files.items())
