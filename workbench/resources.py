"""Where the WIT file, the bundled actions and the notebooks are, in a checkout or an installed wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

WIT = _ROOT / "wit"
ACTIONS = _ROOT / "actions"
NOTEBOOKS = _ROOT / "notebooks"
