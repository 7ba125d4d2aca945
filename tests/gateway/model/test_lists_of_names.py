"""A list of globs means a tool if one of them does."""

from itertools import combinations, product

from gateway.model.catalog import Entry
from gateway.model.naming import means

PLAIN = Entry("tool", {"name": "read"}, forward="files")
RENAMED = Entry("tool", {"name": "files__read"}, forward="files", renamed_from="read")
TRUTH = {
    # The plain tool, the renamed one, and the renamed one as it is served.
    "read": (True, True, False),
    "r*": (True, True, False),
    "*d": (True, True, True),
    "files__read": (True, True, True),
    "files__*": (True, True, True),
    "f*": (False, False, False),
    "*__read": (False, False, False),
    "mail__read": (False, False, False),
    "write": (False, False, False),
}


def test_every_short_list():
    askings = [(PLAIN, False, 0), (PLAIN, True, 0), (RENAMED, False, 1), (RENAMED, True, 2)]
    for size, (tool, as_served, column) in product(range(4), askings):
        for globs in combinations(TRUTH, size):
            expected = any(TRUTH[glob][column] for glob in globs)
            assert means(globs, tool.name, tool, as_served=as_served) is expected, (globs, tool, as_served)
