"""New projects, copied from a starter."""

from pathlib import Path

from gateway.config.file import CONFIG_NAME, SCHEMA
from gateway.files import prepare_scratch, write_atomic
from gateway.model.errors import Error, suggest
from workbench import resources

STARTERS = Path(__file__).parent / "starters"


def starters() -> list[str]:
    return sorted(config.parent.name for config in STARTERS.glob(f"*/{CONFIG_NAME}"))


def lay_out(root: Path, starter: str) -> None:
    """A file that is already there stays as it is."""
    if starter not in starters():
        raise Error(f"There is no starter named '{starter}'.{suggest(starter, starters())}")
    files = {"wit" / file.relative_to(resources.WIT): file for file in resources.WIT.rglob("*.*")}
    files[Path(SCHEMA.name)] = SCHEMA
    for folder in (STARTERS / "common", STARTERS / starter):
        for file in folder.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                # Stored as `dot-gitignore` and so on, so that they have no effect on this package.
                files[Path(*(part.replace("dot-", ".") for part in file.relative_to(folder).parts))] = file
    prepare_scratch(root)
    # The config goes last: until it is there, the folder is not a project, and trying again completes it.
    for place in sorted(files, key=lambda place: place == Path(CONFIG_NAME)):
        if not (root / place).exists():
            write_atomic(root / place, files[place].read_bytes())
