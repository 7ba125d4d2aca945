"""What a person has typed that no project file holds, kept under `.workbench/`."""

import hashlib
import json
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.files import write_atomic
from gateway.model.errors import Error
from workbench.studio.tracking import Disk, reading, refuse_in_view
from workbench.versioned import read_versioned

VERSION = 1


class Drafts:
    """One file for each key, read at each look, so that two kernels see each other's."""

    def __init__(self, root: Path, disk: Disk) -> None:
        self.disk = disk
        self._root = root
        self._folder = root / ".workbench" / "drafts"

    def watched(self) -> list[Path]:
        """Or typing here would replace another kernel's draft unseen."""
        return [self._folder]

    def _path(self, key: str) -> Path:
        return self._folder / f"{fingerprint(key)}.json"

    @reading
    def get(self, key: str) -> Any:
        return self._read(self._path(key), "value")

    @reading
    def stored_keys(self) -> list[str]:
        """Of the files that can be read."""
        keys = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(Error):
                keys.append(self._read(path, "key"))
        return list(filter(None, keys))

    def _read(self, path: Path, part: str) -> Any:
        try:
            return read_versioned(path, VERSION)[part]
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError):
            raise Error(
                f"{path.relative_to(self._root)} is damaged. Copy what you need, then delete it."
            ) from None

    def put(self, key: str, value: Any) -> None:
        """None removes it."""
        refuse_in_view("save a draft")
        self.disk.look_again()
        if value is None:
            self._path(key).unlink(missing_ok=True)
        else:
            write_atomic(self._path(key), json.dumps({"version": VERSION, "key": key, "value": value}))

    def set_aside(self, name: str, text: str) -> str:
        """Keep text that is about to be replaced. Returns where, from the project's folder."""
        safe = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-80:]
        place = f".workbench/replaced/{time.strftime('%Y%m%d-%H%M%S')}-{fingerprint(text)[:4]}-{safe}"
        write_atomic(self._root / place, text.encode(errors="backslashreplace"))
        return place


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
