"""Which components of release 0.1.0 are still right.

Its recipes differ from today's only in the clock and in randomness. A component that uses neither stays
current, so that a clone which holds one still needs no toolchain. A later change to what an action decides
must end that here. Python is left out: its toolchain is always installed.
"""

import re
from functools import lru_cache
from pathlib import Path

_JAVASCRIPT = "810264bb797778cfa27cfdb97377c1fde619cf143df9807071122f5c6d51f52c"
_RUST = "85ea72938a87d293cda1b576ab03248b77974a529efdaece312ba1400199af5b"

# The linker keeps std's message only if something calls a clock.
_RUST_CLOCK = b"time not implemented on this platform"
# The snapshot holds the bundle with its packages, which a clone may lack. Some copies are escaped as JSON.
_BUNDLE = re.compile(rb"\(\{ builtAt: \d+, .*?//# sourceURL=<input>", re.DOTALL)
# What javascript/host/clock.js looks for. A word in a string matches too, which only costs a build.
_JAVASCRIPT_CLOCK = re.compile(
    rb"""(?:\\[nt]|(?<![\w$]))
    (?: (?<!new\ )(?<!instanceof\ )Date\b(?!\.parse\b|\.UTC\b)
      | new\ Date\b(?!\((?!\)|\.\.\.))
      | Math\b(?!\.(?!random\b))
      | constructor\b(?!\()
      | (?:eval|Function|globalThis|self|performance|crypto|File)\b
    ) | \.constructor\b""",
    re.VERBOSE,
)


@lru_cache(maxsize=256)
def is_still_right(recipe: str, component: Path, sha256: str) -> bool:
    """`sha256` is that of the file, and keys the cache."""
    if recipe == _RUST:
        return _RUST_CLOCK not in component.read_bytes()
    if recipe == _JAVASCRIPT:
        bundles = _BUNDLE.findall(component.read_bytes())
        return bool(bundles) and not any(map(_JAVASCRIPT_CLOCK.search, bundles))
    return False
