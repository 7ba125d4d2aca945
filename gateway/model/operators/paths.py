"""File paths, held to globs or to folders.

A *reading* is what some server may take a path for. A path matches if it does as it was sent and in every
other reading. It fails if it does in no reading, whatever the letter case. Nothing here looks at a disk.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gateway.model.operators.base import LONG_UNICODE_RUN, NOT_TEXT, UNPRINTABLE, Operator
from gateway.model.operators.patterns import searcher
from gateway.model.uri import MOST_DECODINGS, decodings

_LONGEST = 4096
_MOST_READINGS = 12
_DRIVE = re.compile(r"[A-Za-z]:(?=[/\\])")
_FILE_URL = re.compile(r"file:(?://[^/]*)?(?:/(?=[a-z]:/))?([^?#]*).*", re.IGNORECASE)
_MAY_BE_RESPELT = re.compile(r"""[^A-Za-z0-9_./ -]|[. ](?:/|$)|^ |^//""")
_ELSEWHERE = re.compile(r"//|(?!file:)[a-z][a-z0-9+.-]++:/|[a-z]:(?!/)", re.IGNORECASE)
"""Another machine, a URL, or the working folder of a drive."""
_SHORT_NAME = re.compile(r"(?:^|/)[^/.]{1,6}~[0-9]{1,6}(?:\.[^/.]{1,3})?(?:/|$)")
_PARENT = re.compile(r"(?:^|/) *+\.\.[. ]*+(?:[/:]|$)")
_INVISIBLE = re.compile(r"[\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff]")
_ANY_FOLDERS = "(?:/[^/]+)*"
_OWN = "."
"""The root of what `relative_to: .` starts. It is the server's own folder, which may be anywhere."""
_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}
_SET_BASE = "Set `relative_to` to the server's absolute folder."
_UNUSUAL = (
    "Servers may read its spelling differently, as they do a URL, a backslash, percent-encoding, quotes or "
    "a control character. Have the agent send a plain path."
)


class _Path(NamedTuple):
    root: str | None
    """`/`, a drive or _OWN. None if it starts in some other folder that only the server knows."""
    names: str
    """Each after a slash."""


class _Globs:
    """Those that start at one root. With none, they open with `**` and fit under any."""

    def __init__(self, root: str | None, globs: list[list[str]], wildcards: dict[str, str]) -> None:
        self._root = root

        def pattern(names: Iterable[str]) -> str:
            return "".join(
                _ANY_FOLDERS
                if name == "**"
                else "/" + "".join(wildcards.get(each) or f"\\x{{{ord(each):x}}}" for each in name)
                for name in names
            )

        def any_of(listed: Iterable[Iterable[str]]) -> Any:
            return searcher(f"^(?:{'|'.join(map(pattern, listed))})$")

        folded = [[_folded(_trimmed(decodings(name)[-1])) for name in names] for names in globs]
        # The server's own folder may supply the start. It is taken not to be one that `**/NAME/**` guards.
        endings = [
            names[start:]
            for names in folded
            for start in range(len(names) + 1)
            if root or any(name.strip("*") for name in names[start:]) or not start
        ]
        self._exact, self._folded, self._ending = any_of(globs), any_of(folded), any_of(endings)
        self._anywhere = any_of(["**", *names] for names in folded) if root == _OWN else None

    def fit(self, path: _Path) -> bool:
        return self._root in (None, path.root) and bool(self._exact(path.names.encode()))

    def fit_folded(self, path: _Path) -> bool:
        return self._root in (None, path.root) and bool(self._folded(_folded(path.names).encode()))

    def may_fit(self, path: _Path) -> bool:
        if self._anywhere:
            if path.root == _OWN:
                return self.fit_folded(path)
            if self._anywhere(_folded(path.names).encode()):
                return True
            if path.root:
                return False
        elif path.root not in (None, _OWN) and (
            self._root is None or (self._root == "/") == (path.root == "/")
        ):
            return self.fit_folded(path)
        # A path for Windows is relative elsewhere, and one from `/` may be on any drive.
        return bool(self._ending(_folded(path.names).encode()))


class PathMatches(Operator):
    most_characters = 131_072
    _wildcards = _WILDCARDS

    def __init__(self, operands: Sequence[str], relative_to: str | None) -> None:
        self._base = None
        if relative_to is not None:
            root, names = _written(relative_to)
            if not root and (names or not relative_to):
                raise ValueError(
                    "expected a whole path, such as /srv/project, or . for the server's own folder."
                )
            self._base = _Path(root or _OWN, "".join(f"/{name}" for name in names))
        by_root: dict[str | None, list[list[str]]] = {}
        for operand in operands:
            root, names = _written(operand)
            names = self._glob(names)
            if operand.endswith(("/", "\\")) and names[-1:] != ["**"]:
                names = [*names, "**"]  # As in .gitignore, it is a folder with all that it holds.
            if not root and not (self._wildcards and names[:1] == ["**"]):
                if not self._base:
                    start = "'/' or '**/'" if self._wildcards else "'/'"
                    raise ValueError(f"start it with {start}, or name the server's folder in 'relative_to'.")
                root, names = self._base.root, [*self._base.names.split("/")[1:], *names]
            by_root.setdefault(root, []).append(names)
        self._globs = [_Globs(root, globs, self._wildcards) for root, globs in by_root.items()]

    def _glob(self, names: list[str]) -> list[str]:
        if any("[" in name or "{" in name for name in names):
            raise ValueError(
                "a path's glob has only *, ** and ?. List each choice, and write ? for a bracket."
            )
        if any("**" in name and name != "**" for name in names):
            raise ValueError("'**' must stand alone between slashes, as in **/*.pem.")
        return names

    def test(self, item: Any) -> bool | None:
        if not isinstance(item, str) or len(item) > _LONGEST or not (readings := _readings(item, self._base)):
            return None
        sent, *others = readings
        if not others and not any(each.may_fit(sent) for each in self._globs):
            return False  # Most paths are plain and fit nothing, which takes one search to tell.
        if any(each.fit(sent) for each in self._globs):
            return all(any(each.fit_folded(path) for each in self._globs) for path in others) or None
        return None if any(each.may_fit(path) for each in self._globs for path in readings) else False

    def why_unclear(self, item: Any) -> str:
        if not isinstance(item, str):
            return NOT_TEXT
        if len(item) > _LONGEST:
            return f"It is longer than {_LONGEST:,} characters."
        if not (readings := _readings(item, self._base)):
            if LONG_UNICODE_RUN.search(item) or len(_spellings(item)) != 1:
                return _UNUSUAL
            if self._base and self._base.root == _OWN and not item.startswith("/"):
                return f"It climbs above the server's folder, which `relative_to: .` leaves open. {_SET_BASE}"
            return "It climbs above the root. Have the agent send it without `..`."
        sent = readings[0]
        if item.startswith(("~", "$")):
            return "A server may put a folder of its own in place of `~` or `$`. Have the agent spell it out."
        if any(each.fit(sent) for each in self._globs) or not any(each.may_fit(sent) for each in self._globs):
            return _UNUSUAL
        if any(each.fit_folded(sent) for each in self._globs):
            return "It differs from the rule's path only in letter case or Unicode form. Spell them alike."
        if sent.root in (None, _OWN):
            return f"It is a relative path, and the rule does not say where the server starts. {_SET_BASE}"
        if self._base and self._base.root == _OWN:
            return f"It is an absolute path, and `relative_to: .` does not say where `.` is. {_SET_BASE}"
        return "Only one of it and the rule's path starts with a drive. Write both in the same way."


class PathInside(PathMatches):
    _wildcards: dict[str, str] = {}  # noqa: RUF012 - never changed

    def _glob(self, names: list[str]) -> list[str]:
        if any("*" in name for name in names):
            raise ValueError("expected a folder, such as /srv/out. For a glob, use 'path_matches'.")
        return [*names, "**"]


def _written(operand: str) -> tuple[str | None, list[str]]:
    """The root and the names of a path in a rule. Raises ValueError."""
    root, rest = _rooted(operand)
    names = [name for name in rest.split("/") if name not in ("", ".")]
    if operand.startswith(("~", "$")):
        raise ValueError("the gateway does not know the server's home or variables. Write the whole path.")
    if ".." in names or "\\" in rest or UNPRINTABLE.search(rest) or _ELSEWHERE.match(rest) or ":/" in rest:
        raise ValueError("expected a plain path, such as /srv/out or C:/out, with no '..' and no backslash.")
    return root, names


def _rooted(text: str) -> tuple[str | None, str]:
    if _DRIVE.match(text):
        return text[:2].upper(), "/" + text[2:].replace("\\", "/").lstrip("/")
    return "/" if text.startswith("/") else None, text


@lru_cache(maxsize=16)  # Several rules often read one path.
def _readings(text: str, base: _Path | None) -> list[_Path]:
    """The first is the path as it was sent. There are none if it may lead anywhere."""
    if not text.isascii() and LONG_UNICODE_RUN.search(text):
        return []
    if _DRIVE.match(text):
        text = text.replace("\\", "/")
    if not (spellings := _spellings(text) if _MAY_BE_RESPELT.search(text) else [text]):
        return []
    readings = [_resolved(each, base) for each in spellings]
    for each in spellings:
        if each.startswith(("~", "$")):  # The server may put a folder of its own in its place.
            readings.append(_resolved("./" + each.partition("/")[2], None))
    return [] if None in readings else list(filter(None, readings))


def _spellings(text: str) -> list[str]:
    decoded = decodings(text)
    if len(decoded) > MOST_DECODINGS + 1 or max(map(len, decoded)) > _LONGEST:
        return []
    found = dict.fromkeys(decoded)
    for respell in (_unwrapped, _with_slashes, _without_scheme, _without_padding):
        found |= dict.fromkeys([respell(each) for each in found])
        if len(found) > _MOST_READINGS:
            return []
    for each in found:
        if UNPRINTABLE.search(each) or _ELSEWHERE.match(each) or ("~" in each and _SHORT_NAME.search(each)):
            return []
        # Where `..` leads depends on whether a server respells the path before or after it resolves it.
        if len(found) > 1 and ".." in each and _PARENT.search(each):
            return []
    return list(found)


def _unwrapped(text: str) -> str:
    return _INVISIBLE.sub("", text).strip().strip("\"'")


def _with_slashes(text: str) -> str:
    return text.replace("\\", "/")


def _without_scheme(text: str) -> str:
    return url[1] if (url := _FILE_URL.fullmatch(text)) else text


def _without_padding(text: str) -> str:
    drive = text[:2] if _DRIVE.match(text) else ""
    return drive + "/".join(map(_trimmed, text[len(drive) :].split("/")))


def _trimmed(name: str) -> str:
    """Windows drops a name's last dots and spaces, and takes what follows a colon for a stream."""
    return name if name in (".", "..") else name.partition(":")[0].rstrip(". ")


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text.upper().casefold())


def _resolved(text: str, base: _Path | None) -> _Path | None:
    """None if it climbs above its root, which for some servers is a folder with more around it."""
    root, rest = _rooted(text)
    if base and not root:
        root, rest = base.root, f"{base.names}/{rest}"
    names: list[str] = []
    for name in rest.split("/"):
        if name == "..":
            if root and not names:
                return None
            del names[-1:]
        elif name not in ("", "."):
            names.append(name)
    return _Path(root, "/".join(["", *names]))
