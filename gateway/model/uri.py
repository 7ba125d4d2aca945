"""What a server may take a URI to mean. Servers disagree, and the gateway cannot know which one it has."""

import ipaddress
import re
import socket
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

MOST_DECODINGS = 4

_UTF16_ESCAPE = re.compile(r"%u([0-9a-f]{4})", re.IGNORECASE)
_OVERLONG = re.compile(rb"(?:\xf0\x80|\xe0)([\x80\x81])([\x80-\xbf])|([\xc0\xc1])([\x80-\xbf])")
_IGNORED = re.compile(r"[\t\n\r]")
_PARENT = re.compile(r"(?:^\s*|[/\\:|])\.\.\s*(?:[/\\;?#\x00]|$)")
_PARTS = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?(/*)([^/?#]*)([^?#]*)([^#]*)(.*)", re.DOTALL)
_EMPTY_SEGMENTS = re.compile(r"/(?:\.?/|\.$)+")
_PARAMETERS = re.compile(r";[^/]*")
_WINDOWS_PADDING = re.compile(r"(?<![. ])[. ]++(?=/|$)|::\$data$")
_PORT = re.compile(r":(?:0*+([0-9]*+))$")
_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}
_LONGEST_HOST = 255


def _decoded_once(text: str) -> str:
    if "%" in text:
        text = _UTF16_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
        text = _OVERLONG.sub(_shortest, unquote_to_bytes(text.encode(errors="replace"))).decode(
            errors="replace"
        )
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text))


def _shortest(overlong: re.Match[bytes]) -> bytes:
    (high,), (low,) = filter(None, overlong.groups())
    return bytes([(high & 1) << 6 | low & 0x3F])


def decodings(text: str) -> list[str]:
    """The text, and what each further decoding makes of it. It stops one past MOST_DECODINGS."""
    found = [text]
    while len(found) <= MOST_DECODINGS + 1 and (text := _decoded_once(text)) != found[-1]:
        found.append(text)
    return found


def ambiguity(uri: str, longest: int) -> str | None:
    """Why the URI may name something outside the place where it seems to be, or None."""
    texts = decodings(uri)
    if len(texts) > MOST_DECODINGS + 1:
        return f"is encoded more than {MOST_DECODINGS} times over"
    if max(map(len, texts)) > longest:  # One character can stand for eighteen.
        return f"is longer than {longest} characters once it is decoded"
    if any(map(_PARENT.search, texts)):
        return "has a `..` segment, which a server would resolve"
    return None


@lru_cache(maxsize=64)
def meanings(uri: str) -> frozenset[str]:
    """Each thing that the URI may name, spelt as `plain` spells it."""
    texts = {each for text in decodings(uri) for each in (text, text.replace("\\", "/"))}
    texts |= {_PARAMETERS.sub("", text) for text in texts}
    return frozenset(meaning for text in texts for meaning in _meanings(text.partition("\x00")[0]))


def plain(uri: str) -> str:
    """One spelling for all those that differ only in form."""
    return next(_meanings(uri.replace("\\", "/")))


def names(uri: str, other: str) -> bool:
    """Whether `uri` may name the resource that `other` does."""
    whole = _whole(other)
    return whole in meanings(uri) or f"{whole}/" in meanings(uri)


def is_under(uri: str, prefix: str) -> bool:
    """Whether `uri` may name a resource whose URI starts with the prefix."""
    starts = _starts(prefix)
    return any(meaning.startswith(starts) for meaning in meanings(uri))


@lru_cache(maxsize=16384)
def _whole(uri: str) -> str:
    return plain(uri).removesuffix("/")


@lru_cache(maxsize=16384)
def _starts(prefix: str) -> tuple[str, ...]:
    # It may stop in the middle of a name, as `file:///home/.` and `http://10.` do.
    unfinished = plain(f"{prefix}z").removesuffix("/").removesuffix("z")
    return (unfinished,) if prefix.endswith((".", "/", ":")) else (unfinished, f"{_whole(prefix)}/")


def _meanings(text: str) -> Iterator[str]:
    """The first leaves nothing out that could tell two resources apart."""
    parts = _PARTS.fullmatch(text.strip())
    assert parts
    scheme, slashes = (parts[1] or "").lower(), parts[2]
    first, path, query, fragment = (decodings(part)[-1] for part in parts.groups()[2:])
    places = [(f"{scheme}:" if scheme else "", slashes + first + path)]
    if scheme == "file":
        # Some servers ignore the host, and others take it for a folder. Their disks may ignore case.
        places = (
            []
            if len(slashes) == 2 and _host(first, scheme) == "localhost"
            else [("file://", f"/{first}{path}")]
        )
        places += [("file://", path)] if len(slashes) == 2 else []
        places = [(origin, path.casefold().replace("|", ":")) for origin, path in places]
    elif scheme in _DEFAULT_PORTS:
        places = [(f"{scheme}://{_host(first, scheme)}", path or "/")]
    elif scheme and slashes:
        # A server's own scheme, where `docs://./a` may be `docs://a`, and an `@` may mark no login.
        first, _, rest = _EMPTY_SEGMENTS.sub("/", f"/{first}{path}")[1:].partition("/")
        hosts = (first.casefold(), _host(first, scheme), first.partition(";")[0].casefold())
        places = [(f"{scheme}://{host}", f"/{rest}") for host in dict.fromkeys(hosts)]
    for origin, path in places:
        trimmed = _PARAMETERS.sub("", path)
        for each in (path, trimmed, _WINDOWS_PADDING.sub("", trimmed) if scheme == "file" else path):
            place = origin + _EMPTY_SEGMENTS.sub("/", each.replace("\\", "/"))
            yield from (place + query + fragment, place + query, place)


def _host(authority: str, scheme: str) -> str:
    """With its port, unless that is the usual one, and without a login."""
    host, port = authority.rpartition("@")[2].casefold(), ""
    if given := _PORT.search(host):
        host, port = (
            host[: given.start()],
            "" if given[1] in ("", _DEFAULT_PORTS.get(scheme)) else f":{given[1]}",
        )
    if len(host) <= _LONGEST_HOST and (scheme in _DEFAULT_PORTS or scheme == "file"):
        with suppress(ValueError, OSError):
            host = host.encode("idna").decode().removesuffix(".")
            if host.startswith("["):
                host = f"[{ipaddress.IPv6Address(host[1:-1])}]"
            else:
                host = socket.inet_ntoa(socket.inet_aton(host))  # 0x7f.1 is 127.0.0.1.
    return host + port


def fits(literals: list[str], uri: str) -> bool:
    """Whether the URI is these pieces with anything between them. Its server checks the rest."""
    if len(literals) == 1:
        return uri == literals[0]
    first, *middle, last = literals
    position = len(first)
    for literal in middle:
        if (position := uri.find(literal, position)) < 0:
            return False
        position += len(literal)
    return uri.startswith(first) and uri.endswith(last, position)
