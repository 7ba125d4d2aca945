"""Rules on URIs, against what real parsers make of them."""

import json
import posixpath
import random
import subprocess
from urllib.parse import unquote, urlsplit

import pytest

from gateway.config import parse_policy
from gateway.model.request import Request
from gateway.policy.request_validation import unreadable
from gateway.policy.rules import matching_rules
from workbench.build import toolchains

WHATWG = """
const parsed = (uri) => { try { return new URL(uri).pathname; } catch { return null; } };
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(parsed)));
"""
DOTS = [".", "%2e", "%2E", "%252e", "\N{FULLWIDTH FULL STOP}"]
SLASHES = ["/"] * 6 + ["//", "\\", "%2f", "%5C", "%252F"]
SECRETS = ["secret", "%73ecret", "s%65cret", "%2573ecret", "secret;v=1"]
ORIGINS = {
    "file://": [
        "file://",
        "FILE://",
        "file:",
        "file://localhost",
        "file://LOCALHOST",
        " file://",
        "file:///",
    ],
    "http://127.0.0.1": [
        *(
            "http://127.0.0.1",
            "HTTP://127.0.0.1:80",
            "http://me@127.0.0.1",
            "http://0x7f.1",
            "http:127.0.0.1",
        ),
        *("http:\\\\127.0.0.1", "http://2130706433:080", "http://127.0.0.1.", "http://a%2f@%3127.0.0.1"),
    ],
}


def read(uri):
    return Request("resources/read", {"uri": uri})


def matches(effect, matcher, value, uri):
    rule = {"id": "r", "effect": effect, "selectors": {"uri": {"matcher": matcher, "value": value}}}
    return bool(matching_rules(parse_policy({"rules": [rule]}), read(uri), None))


def segment(chance):
    dot, dots = chance.choice(DOTS), chance.choice(DOTS) + chance.choice(DOTS)
    odd = dots + chance.choice([";", ";x", " ", "%09", "?", "#"])
    return chance.choice([dot, dot, dots, odd, "public", "a..b", "", *chance.sample(SECRETS, 3)])


def paths_served(uri, whatwg):
    """By a WHATWG parser, by Python's and by a servlet container, with up to two rounds of decoding."""
    for path in ([whatwg] if whatwg else []) + [urlsplit(uri).path]:
        for _ in range(3):
            for each in (path, "/".join(part.partition(";")[0] for part in path.split("/"))):
                yield posixpath.normpath("/" + each.replace("\\", "/").lstrip("/")) + "/"
            path = unquote(path)


@pytest.mark.parametrize("origin", ORIGINS)
def test_no_spelling_leaves_an_allow_or_evades_a_deny(origin):
    chance = random.Random(13)

    def tail():
        return "".join(chance.choice(SLASHES) + segment(chance) for _ in range(chance.randint(1, 4)))

    uris = [f"{origin}/public{tail()}" for _ in range(3000)]
    uris += [f"{chance.choice(ORIGINS[origin])}/{segment(chance)}{tail()}" for _ in range(3000)]
    node = [toolchains.program("node"), "-e", WHATWG]
    parsed = json.loads(subprocess.run(node, input=json.dumps(uris).encode(), capture_output=True).stdout)
    allowed = denied = 0
    for uri, whatwg in zip(uris, parsed, strict=True):
        if unreadable(read(uri)):
            continue
        paths = list(paths_served(uri, whatwg))
        if matches("allow", "prefix", f"{origin}/public/", uri):
            allowed += 1
            assert all(path.startswith("/public/") for path in paths), uri
        if any(path.startswith("/secret/") for path in paths):
            denied += 1
            assert matches("deny", "prefix", f"{origin}/secret", uri), uri
        if "/secret/" in paths:
            assert matches("deny", "exact", f"{origin}/secret", uri), uri
    assert min(allowed, denied) > 500


@pytest.mark.parametrize(
    "tail",
    [
        *(
            "../x",
            "..",
            "%2e%2E/x",
            ".%2e/x",
            "%252e%252e%252fx",
            "..\\x",
            "..%5cx",
            "..;/x",
            "..%3b/x",
            ".. ",
        ),
        *(".%09./x", "..%00", "%c0%ae%c0%ae/x", "%e0%80%ae./x", "%u002e%u002e/x", "%%32%65./x", "a?/../../x"),
        *("\N{TWO DOT LEADER}/x", "..\N{FULLWIDTH SOLIDUS}x", "%" + "25" * 4000 + "2e./x"),
    ],
    ids=lambda tail: ascii(tail[:20]),
)
def test_a_step_up_is_unreadable(tail):
    assert unreadable(read(f"file:///public/{tail}"))


@pytest.mark.parametrize(
    "uri",
    [
        *(
            "file:///a..b",
            "file:///..a/b..",
            "file:///a/./b",
            "file:///100%25.txt",
            "file:///50%",
            "go://pkg/...",
        ),
        *(
            "git://repo/compare/v1..v2",
            "db://rows?range=..5",
            "file:///caf%C3%A9",
            "file:///C:\\a\\b",
            "urn:a:b",
        ),
        *("https://a.example/?next=https%253A%252F%252Fb", "http://[::1]:80/", "http://[", "x://%ff%ud800"),
    ],
)
def test_an_honest_uri_is_read(uri):
    assert unreadable(read(uri)) is None
    assert matches("allow", "exact", uri, uri)
    assert not matches("deny", "prefix", "file:///secret", uri)


@pytest.mark.parametrize(
    ("matcher", "value", "uri", "denied"),
    [
        ("exact", "file:///secret", "file:///SECRET/?x#y", True),
        ("exact", "file:///secret", "file:///secret%00.txt", True),
        ("exact", "file:///C:/secret", "file:///c|\\secret. ", True),
        ("exact", "file:///my%20keys", "file:///my keys", True),
        ("exact", "file:///caf\xe9", "file:///cafe%CC%81", True),
        ("exact", "file:///secret", "file:///secrets", False),
        ("prefix", "file:///home/.", "file:///home/%2essh", True),
        ("prefix", "file:///home/.", "file:///home/notes", False),
        ("prefix", "file://server/", "file:///other", False),
        ("prefix", "http://10.", "http://012.0.0.1/", True),
        ("prefix", "http://10.", "http://100.0.0.1/", False),
        ("prefix", "http://inner:80", "http://inner/a", True),
        ("prefix", "http://[::1]/", "http://[0:0::1]/a", True),
        ("prefix", "https://a.example/Keys", "https://a.example/keys", False),
        ("prefix", "docs://secret/", "docs://./secret/a", True),
        ("prefix", "docs://secret/", "docs://secrets/a", False),
        ("exact", "mail://bob@example.com", "mail://ana@example.com", False),
        ("exact", "db://rows?of=keys", "db://rows?of=k%65ys", True),
        ("exact", "db://rows?of=keys", "db://rows?of=news", False),
    ],
)
def test_a_deny_holds_for_other_spellings_and_an_allow_does_not(matcher, value, uri, denied):
    assert matches("deny", matcher, value, uri) is denied
    assert not matches("allow", matcher, value, uri)
