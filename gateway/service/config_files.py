"""A gateway's files, as they were read at one moment."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gateway.config import Config, Settings, load_config, load_settings, read_config
from gateway.model.errors import Error
from gateway.wasm.component import MAX_COMPONENT_BYTES

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ConfigFiles:
    path: Path
    base: Path
    """What processor paths resolve against."""
    config: Config
    settings: Settings
    forced: bool
    """They win over hot updates even if they have not changed since they were last loaded."""

    @classmethod
    def read(cls, path: Path, base: Path, forced: bool = False, *, missing_ok: bool = False) -> "ConfigFiles":
        if missing_ok and not path.exists():
            log.warning("There is no %s, so the defaults apply.", path)
            config = read_config("", str(path))
        else:
            config = load_config(path)
        return cls(path, base, config, load_settings(path.absolute().parent), forced)

    def component(self, processor_path: str) -> bytes:
        path = self.base / processor_path
        if not path.is_file():  # Also a pipe or a device, which would never end.
            raise Error(f"there is no file at {path}. Build the action, or correct the path.")
        with path.open("rb") as file:
            return file.read(MAX_COMPONENT_BYTES + 1)
