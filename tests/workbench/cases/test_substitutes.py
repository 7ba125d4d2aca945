import json
import re
import string
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from gateway.redaction import Redactor
from workbench.cases.substitutes import substituted


def substitute(secret):
    return substituted(wb.call("t", {"password": secret}), Redactor()).request.arguments["password"]


def shape(text):
    return ["9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text]


@given(st.text(string.ascii_letters + string.digits + " -_'\"/\nяЖ", min_size=3).map("x7y{}z".format))
def test_a_secret_has_one_substitute_of_its_shape_however_it_is_spelt(secret):
    def call(value):
        history = f"as {value} and {json.dumps(value)} and {quote(value, safe='')}"
        return wb.call("t", {"token": value, "argv": ["--password", value]}, history=history).scripted(
            {"reason": f"saw {value}"}
        )

    made = substitute(secret)
    assert made != secret and shape(made) == shape(secret)
    assert substituted(call(secret), Redactor()) == call(made)


@pytest.mark.parametrize(
    ("secret", "pattern"),
    [
        ("sk-proj-Made0Up0Made0Up", r"sk-proj-\w{15}"),
        ("Bearer ghp_" + "aB3" * 12, r"Bearer ghp_[A-Za-z0-9]{36}"),
        ("AKIA" + "MADE2UP7" * 2, r"AKIA[A-Z2-7]{16}"),
        ("acme_live_" + "0a1f" * 8, r"acme_live_[0-9a-f]{32}"),
        ("eyJhbGc.eyJzdWI.c2ln", r"eyJ\w{4}\.eyJ\w{4}\.\w{4}"),
        ("-----BEGIN PRIVATE KEY-----\nQUJDQUJD\n", r"-----BEGIN PRIVATE KEY-----\n[A-Z]{8}\n"),
        ("!@#$%^&*", r"\W{8}|[\W_]{8}"),
        (4471, r"[1-9]\d{3}"),
    ],
)
def test_what_a_gate_looks_for_stays(secret, pattern):
    made = substitute(secret)
    assert made != secret and type(made) is type(secret) and re.fullmatch(pattern, str(made))


def test_short_secrets_stay_distinct():
    assert len({substitute(f"{pin:04}") for pin in range(2000, 3000)}) == 1000


def test_a_substitute_holds_across_kernels_but_nobody_else_can_work_it_out(tmp_path, monkeypatch):
    def elsewhere():
        script = f"from {__name__} import substitute; print(substitute('correct-horse-battery'))"
        return subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout

    assert elsewhere().strip() == substitute("correct-horse-battery")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    assert elsewhere().strip() != substitute("correct-horse-battery")
