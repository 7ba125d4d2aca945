"""A gateway's files, as they were read at one moment."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gateway.config import Config, Settings, load_config, read_config
from gateway.config.callers import read_keys
from gateway.config.settings import SETTINGS_NAME, read_settings, settings_text
from gateway.config.tools_file import CATALOG_NAME, read_pins, read_tools
from gateway.gate import Gate
from gateway.model.errors import Error
from gateway.model.pins import Pins
from gateway.rego import Rego, read_rego
from gateway.wasm.component import MAX_COMPONENT_BYTES

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ConfigFiles:
    path: Path
    base: Path
    """Where a component is looked for if it is not beside the config."""
    config: Config
    settings: Settings
    rego: Rego | None
    pins: Pins | None
    forced: bool
    """They win over hot updates even if they have not changed since they were last loaded."""
    caller_keys: Mapping[str, str] = field(repr=False)
    """Each caller's name, by its key."""
    empty: frozenset[str]
    """Those of the two main files that were blank or missing, by name."""

    @classmethod
    def read(cls, path: Path, base: Path, forced: bool = False, *, missing_ok: bool = False) -> "ConfigFiles":
        if missing_ok and not path.exists():
            log.warning("There is no %s, so the defaults apply.", path)
            config = read_config("", str(path))
        else:
            config = load_config(path)
        root = path.absolute().parent
        texts = {path.name: config.document.text, SETTINGS_NAME: settings_text(root)}
        settings = read_settings(texts[SETTINGS_NAME], root)
        keys = read_keys(settings.callers, str(root / SETTINGS_NAME))
        rego, pins = read_rego(root, config), read_pins(root, config)
        empty = frozenset(name for name, text in texts.items() if not text.strip())
        return cls(path, base, config, settings, rego, pins, forced, keys, empty)

    @property
    def root(self) -> Path:
        return self.path.absolute().parent

    @cached_property
    def saved_tools(self) -> Pins | None:
        """Those of tools.json, pinned or not. They say whose a name is before its server has answered."""
        try:
            return self.pins or Pins.of(read_tools(self.root) or ())
        except (Error, OSError) as error:
            log.warning("%s does not say which server has which name: %s", CATALOG_NAME, error)
            return None

    def gate(self, components: Mapping[str, str]) -> Gate:
        return Gate.of(self.config, self.settings, components, self.rego, self.pins)

    def component_path(self, processor_path: str) -> Path:
        return find_component(processor_path, self.root, self.base)

    def component(self, processor_path: str) -> bytes:
        path = self.component_path(processor_path)
        if not path.is_file():  # Also a pipe or a device, which would never end.
            raise Error(f"there is no file at {path}. Build the action, or correct the path.")
        with path.open("rb") as file:
            return file.read(MAX_COMPONENT_BYTES + 1)


def find_component(processor_path: str, root: Path, base: Path) -> Path:
    """The project's own comes first, since that is the one that was tested. Wanaku looks only in `base`."""
    own, other = root / processor_path, base / processor_path
    return other if other.exists() and not own.exists() else own
