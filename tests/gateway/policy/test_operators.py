"""Each operator on hard inputs, and against other people's readers of the same values."""

import email.policy
import email.utils
import fnmatch
import json
import ntpath
import operator
import posixpath
import re
import sqlite3
import unicodedata
from contextlib import closing, suppress
from decimal import Decimal
from fractions import Fraction
from subprocess import PIPE, Popen
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.model.operators import create_operator
from gateway.policy.rules import matching_rules
from tests.support.judging import tool_call
from tests.support.rules import answer, holds, manual_rules, policy_of
from workbench.build.toolchains import program

SECRETS = ["**/.env*", "**/*.pem", "**/.ssh/**", "**/config/keys.yml"]
many = settings(max_examples=400)


def texts(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


def cases(table):
    return pytest.mark.parametrize(
        ("value", "expected"), [(value, expected) for expected, values in table.items() for value in values]
    )


@pytest.mark.parametrize("value", [None, True, {}, {"a": "b"}, [], [[]], [None], "a\ud800"])
@pytest.mark.parametrize(
    ("name", "operand"),
    {
        "matches": "b",
        "at_most": 1,
        "path_matches": "**/b",
        "path_inside": "/b",
        "mail_domain": "b.com",
        "url_domain": "b.com",
    }.items(),
)
def test_what_no_operator_can_read_is_unclear(name, operand, value):
    assert answer(name, operand, value) is None


@given(texts("a", "b", ".", "a*", "(a|b)+", "[^a]", "^", "é?").filter(bool), st.text("abé\n", max_size=6))
def test_a_pattern_means_what_it_does_to_python(pattern, text):
    assert answer("matches", pattern, text) is bool(re.search(pattern, text))


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert answer("matches", "^(a+)+$", "a" * 100_000 + "b") is False


def test_the_end_of_a_pattern_is_not_the_end_of_a_line():
    assert answer("matches", "^a$", "a\n") is False


SQL = ("select 1", "SeLeCt a from t", "drop table t", "DELETE/**/FROM t", "with w as (select 1) ")


@many
@given(texts(*SQL, ";", " ", "\n", "--", "/*", "*/", "'", most=5))
@example("select 1;drop table t")
@example("/*select*/drop table t")
@example("select 1--\n;DELETE/**/FROM t")
def test_what_the_manuals_sql_rule_lets_through_changes_no_database(sql):
    matched = matching_rules(policy_of(*manual_rules()), tool_call("run_query", sql=sql), None)
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("create table t(a); insert into t values (1)")
        before = list(database.iterdump())
        with suppress(sqlite3.Error):
            database.executescript(sql)
        assert list(database.iterdump()) == before or "one-select" in [rule.id for rule in matched]


@cases(
    {
        True: [100.01, "100.01", 10**400, Decimal("1e999999999"), "9" * 5000],
        False: [100, 100.0, "100", "-5", "0.5"],
        None: [
            *("NaN", "Infinity", float("nan"), "1e3", "010", "1,500", " 5", "5\n", "+5", "1_0", "\u0665", ""),
            Decimal("100.00000000000000000001"),
        ],
    }
)
def test_numbers(value, expected):
    assert answer("greater_than", 100, value) is expected


@given(
    st.sampled_from([("greater_than", "gt"), ("at_least", "ge"), ("less_than", "lt"), ("at_most", "le")]),
    st.integers(-(10**6), 10**6),
    st.integers(-2, 2),
    st.sampled_from([str, float, Decimal]),
)
def test_a_bound_compares_as_fractions_do(names, cents, step, form):
    expected = getattr(operator, names[1])(Fraction(cents + step, 100), Fraction(cents, 100))
    assert answer(names[0], cents / 100, form(Decimal(cents + step).scaleb(-2))) is expected


@cases(
    {
        True: [".env", "/a/.env.local", "/a/b/../.env", "/a/.env/.", "~/.ssh", "../k.pem", "C:\\a\\k.pem"],
        False: [
            *("/a/env", "a/b.txt", "../README.md", ".", "/", "~/notes", "/a/.env/../b", "/a/100% b.txt"),
            *("/a/10:30.txt", "/a/.\u0435nv", "file:///a/b", "a\\b", "/a/keys.yml", "/a/cafe\u0301"),
        ],
        None: [
            *("/a/.ENV", "/a/%2eenv", "/a/%252eenv", "/a\\.env", "/a/k.pem.", "/a/k.pem ", "/a/k.pem::$DATA"),
            *("/a/\uff0eenv", "/a/.e\u200cnv", "/a/.\u017fsh/id", "file:///a/k.pem?x", '".env"', "C:.env"),
            *("/a/k.pem\0.txt", "/a/ENV~1", "//host/a", "s3://a/b", "keys.yml", "/../a", "/a/" + "b" * 4096),
        ],
    }
)
def test_path_globs(value, expected):
    assert answer("path_matches", SECRETS, value) is expected


@cases(
    {
        True: [
            "/srv/out",
            "/srv/out/",
            "/srv//out/./a",
            "/srv/a/../out/b",
            "/srv/out/a%20b",
            "/srv/out/a..b",
        ],
        False: ["/srv/outside", "/srv/out/../a", "/srv", "/etc/passwd", "/srv/out/.."],
        None: [
            *("/srv/OUT/a", "a", "", "~/a", "/srv/out/%2e%2e/a", "/srv/out/..\\a", "/srv/out/.. /a"),
            *("/srv/ou%74/a", "/srv/out./a", "file:///srv/out/a", "/srv/out/\uff0e\uff0e/a", "C:/srv/out/a"),
            *(" /srv/out/a", "/srv/out/.\u200c./a", "/srv/out/..:x/a"),
        ],
    }
)
def test_folders(value, expected):
    assert answer("path_inside", "/srv/out", value) is expected


@cases(
    {True: ["out/a", "./out", "/srv/out/a"], False: ["a", "out/../a"], None: ["~/../out/a", "../../srv/out"]}
)
def test_relative_paths_start_where_the_rule_says(value, expected):
    assert answer("path_inside", "out", value, relative_to="/srv") is expected


@cases(
    {True: ["C:\\out\\a", "c:/out/b/../a"], False: ["C:\\out\\..\\a", "D:\\out"], None: ["C:\\OUT", "/out"]}
)
def test_folders_on_windows(value, expected):
    assert answer("path_inside", "C:\\out", value) is expected


def test_a_folder_with_an_odd_name_holds_its_own_files():
    for folder in ("/a%20b", "/cafe\u0301", "/10:30", "/[a]?"):
        assert answer("path_inside", folder, f"{folder}/c") is True


def fits(globs, names):
    if not globs:
        return not names
    if globs[0] == "**":
        return any(fits(globs[1:], names[skipped:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatchcase(names[0], globs[0]) and fits(globs[1:], names[1:])


@many
@given(
    st.lists(st.sampled_from(["**", "*", "a", "a*", "?b", ".a", "*.a"]), min_size=1, max_size=4),
    st.lists(st.sampled_from(["a", "ab", ".a", "b.a", "a+"]), max_size=4),
)
def test_a_glob_means_what_its_names_mean_to_fnmatch(globs, names):
    matches = create_operator("path_matches", ["/" + "/".join(globs)], None)
    assert matches.test("/" + "/".join(names)) is fits(globs, names)


def places(path):
    """Where servers on POSIX and on Windows end up, from /srv, with and without decoding."""
    for text in {path, unquote(path), unquote(unquote(path)), unicodedata.normalize("NFKC", path)}:
        yield posixpath.normpath(posixpath.join("/srv", text))
        names = ntpath.normpath(ntpath.join("\\srv", text)).split("\\")
        yield "/".join(name.rstrip(". ") for name in names)


ODD_NAMES = (
    "/",
    "/",
    "\\",
    "..",
    ".",
    "a",
    "out",
    "OUT",
    ".env",
    ".ENV",
    "%2e",
    "%2f",
    "%252e",
    " ",
    "\uff0e",
)
INSIDE = create_operator("path_inside", ["/srv/out"], "/srv")
SECRET = create_operator("path_matches", ["**/.env"], None)


@settings(max_examples=1500)
@given(st.sampled_from(["", "/srv/", "/srv/out/", "out/"]), texts(*ODD_NAMES))
def test_a_clear_answer_about_a_path_holds_on_every_server(start, rest):
    path = start + rest
    for place in places(path):
        if INSIDE.test(path) is True:
            assert f"{place}/".startswith("/srv/out/")
        if INSIDE.test(path) is False:
            assert not f"{place}/".lower().startswith("/srv/out/")
        if SECRET.test(path) is False:
            assert posixpath.basename(place).lower() != ".env"


@cases(
    {
        True: [
            *(
                "ana@co.com",
                "Ana@CO.COM.",
                "Ana B. <a+b@co.com>",
                '"B, Ana" <o\'b@co.com>',
                "José <j@co.com>",
            ),
            *("a@co.com, b@co.com;", "a@x.eu.co.com", "a@bücher.de", "a@xn--bcher-kva.de"),
        ],
        False: [
            "a@evil.com",
            "a@co.com.evil.com",
            "a@evilco.com",
            "a@x.co.com",
            "a@c\u043e.com",
            "a@eu.co.com",
        ],
        None: [
            *(
                "a@co.com, b@evil.com",
                "a@co.com b@evil.com",
                "a@co.com\r\nBcc: b@evil.com",
                "a@evil.com@co.com",
            ),
            *('"b@evil.com"@co.com', "b@evil.com <a@co.com>", '"b@evil.com" <a@co.com>', "b%evil.com@co.com"),
            *(
                "evil.com!b@co.com",
                "a@co.com(b@evil.com)",
                "<@evil.com:a@co.com>",
                "g:a@co.com;",
                "a@[1.2.3.4]",
            ),
            *(
                "=?utf-8?q?b=40evil.com=2C?= <a@co.com>",
                "b\uff20evil.com <a@co.com>",
                "a@faß.de",
                "ana",
                "<>",
            ),
            *("-oQ@co.com", "a@co.com <b@evil.com", "a@co.com,,", ""),
        ],
    }
)
def test_mail_domains(value, expected):
    assert answer("mail_domain", ["co.com", "*.eu.co.com", "bücher.de"], value) is expected


MAIL = create_operator("mail_domain", ["co.com"])
MAILBOXES = ("a@co.com", "<a@co.com>", "b@evil.com", "<b@evil.com>", "Ana ", '"A, B" ')


@settings(max_examples=1500)
@given(texts(*MAILBOXES, ", ", ",", *' ;"\\():<>@\n', most=5))
def test_addresses_that_are_read_are_those_that_pythons_two_parsers_find(text):
    if not (read := MAIL.split(text)) or None in read:
        return
    ours = [f"{each.local_part}@{each.domain}" for each in read]
    listed = text.replace(";", ",").rstrip(", ")
    modern = [each.addr_spec for each in email.policy.default.header_factory("to", listed).addresses]
    assert [each.lower() for each in modern] == ours
    assert [address.lower() for _, address in email.utils.getaddresses([listed])] == ours


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Mail bob@x.org.", True),
        ("to <Bob@X.org>, please", True),
        ("'bob@x.org' or **al@x.org**", True),
        ("给bob@x.org发邮件", True),
        *((each, False) for each in ("jimbob@x.org", "o'bob@x.org", "é.bob@x.org", "bob@x.org.uk", "x.org")),
    ],
)
def test_only_a_whole_address_counts_as_typed(words, expected):
    predicate = {"pointer": "/arguments/to", "operator": "mail_domain", "or_typed": True}
    assert holds("allow", predicate, {"to": "Bob <bob@x.org>"}, words=lambda: words) is expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://X.org/a", True),
        ("https://y.org/", True),
        ("https://x.org/a?k=1", False),
        ("https://z.org", False),
    ],
)
def test_only_a_whole_url_counts_as_typed(url, expected):
    predicate = {"pointer": "/arguments/url", "operator": "url_domain", "or_typed": True}
    words = "Read https://x.org/a, (https://y.org) and https://w.org/?from=https://z.org"
    assert holds("allow", predicate, {"url": url}, words=lambda: words) is expected


@cases(
    {
        True: [
            *("https://co.com", "HTTP://CO.com.:8443/a@b?c\\d", "wss://a.co.com#@evil.com", "http://[0::1]/"),
            *("http://192.0.2.1:8080/", "https://\uff43o.com/"),
        ],
        False: [
            "https://co.com.evil.com",
            "https://evil.com/co.com",
            "https://evilco.com",
            "http://192.0.2.1",
        ],
        None: [
            *("https://co.com@evil.com", "https://evil.com\\@co.com", "https://evil.com\\.co.com", "co.com"),
            *(
                "https:co.com",
                "https:///co.com",
                "//co.com",
                "file://co.com/a",
                "https://c%6f.com",
                " http://a",
            ),
            *("https://co.com\t.evil.com", "https://co.com/ https://evil.com", "https://co.com:80:81"),
            *("http://0xc0.0.2.1:8080", "http://3221225985:8080", "http://[::ffff:192.0.2.1]:8080"),
            *("https://evil.com\uff0f.co.com", "https://co.com:99999", "https://faß.de", "https://co.com.."),
        ],
    }
)
def test_url_domains(value, expected):
    assert answer("url_domain", ["co.com", "*.co.com", "192.0.2.1:8080", "[::1]"], value) is expected


URL = create_operator("url_domain", ["co.com"])
HOSTS = ("co.com", "Evil.com", "1", "0x1", "192.0.2.1", "[::1]", ":80", "%2e", "é", "ß", "\u3002")


@pytest.fixture(scope="module")
def browsers_host():
    """By Node.js, whose URL parser follows the browsers' standard."""
    script = """require("readline").createInterface({ input: process.stdin })
        .on("line", (line) => console.log(URL.parse(JSON.parse(line))?.hostname ?? "no URL"))"""
    with Popen([program("node"), "-e", script], stdin=PIPE, stdout=PIPE, encoding="utf-8") as node:

        def ask(text):
            print(json.dumps(text), file=node.stdin, flush=True)
            return node.stdout.readline().rstrip("\n")

        yield ask


@settings(max_examples=1500)
@given(st.sampled_from(["https://", "HTTP://", "ws:/"]), texts(*HOSTS, *"./\\@:?# \t", most=4))
def test_a_host_that_is_read_is_the_one_that_a_browser_and_python_find(browsers_host, scheme, rest):
    if url := URL.split(text := scheme + rest)[0]:
        assert browsers_host(text).removesuffix(".") == url.host
        assert urlsplit(text).hostname.encode("idna").decode().removesuffix(".") == url.host.strip("[]")


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/h/.ssh/id_rsa", True), ("/h/.ssh", True), (".ssh/a/b", True), ("/h/.sshd/a", False)],
)
def test_a_trailing_slash_covers_what_is_inside(path, expected):
    assert answer("path_matches", "**/.ssh/", path) is expected


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            [
                "out/a (1).md",
                "out/Q1, Q2.md",
                "out/Ana's.md",
                "out/a+b",
                "out/रिपोर्ट.md",
                "out/sub/",
                "./out",
            ],
            True,
        ),
        (["a.md", "outside/a", "out/../a", "a/out/b", "."], False),
        (["../out/a", "out/../../out/a", "/out/a", "/srv/out/a", "C:/out/a", "~/out/a", "$PWD/out/a"], None),
        (["OUT/a", "out/%2e%2e/a", "out/..\\a", "out/a\n", "'out/a'", "file:///out/a", "~/a"], None),
    ],
)
def test_a_folder_under_the_servers_own(paths, expected):
    assert {path: answer("path_inside", "out", path, relative_to=".") for path in paths} == dict.fromkeys(
        paths, expected
    )


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("keys/*.pem", "keys/a.pem", True),
        ("keys/*.pem", "/srv/keys/a.pem", None),
        ("keys/*.pem", "C:/srv/KEYS/a.pem", None),
        ("keys/*.pem", "~/a.pem", None),
        ("keys/*.pem", "/srv/keys/a.txt", False),
        ("/srv/keys/*", "keys/a", None),
        ("**/keys/*.pem", "a.pem", None),
    ],
)
def test_a_glob_when_the_servers_folder_may_be_anywhere(glob, path, expected):
    assert answer("path_matches", glob, path, relative_to=".") is expected
