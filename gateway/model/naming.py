"""Whether a name or a glob in a rule or a trigger means a request's tool or prompt.

One that starts with `SERVER__` means that server's alone, and holds whether or not a clash has renamed it.
Any other is tried on the server's own name, so that a rename dodges nothing.
"""

from collections.abc import Iterable

from gateway.model.catalog import Entry
from gateway.model.globs import fits_any


def means(globs: Iterable[str], name: str, entry: Entry | None, *, as_served: bool = False) -> bool:
    """`name` is the request's. With `as_served`, a glob must also fit the name that a rename has given."""
    if not (entry and (prefix := entry.prefix)):
        return fits_any(name, tuple(globs))
    own, globs = entry.own_name, tuple(globs)
    # One pattern for all the globs answers most names, however long the list.
    if globs and fits_any(own, globs):
        if not as_served or entry.name == own:
            return True
    elif not fits_any(prefix + own, globs):
        return False
    return any(
        (glob.startswith(prefix) and fits_any(prefix + own, (glob,)))
        or (fits_any(own, (glob,)) and not (as_served and not fits_any(entry.name, (glob,))))
        for glob in globs
    )
