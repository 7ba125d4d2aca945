"""No test goes unrun in silence."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import find_browser, need

ROOT = Path(__file__).parents[1]
SKIPS = {
    "call": "def test_it(): pytest.skip('the reason')",
    "mark": "@pytest.mark.skipif(True, reason='the reason')\ndef test_it(): pass",
    "fixture": "@pytest.fixture\ndef it(): pytest.skip('the reason')\ndef test_it(it): pass",
    "module": "pytest.importorskip('no_such_module', reason='the reason')",
    "expected_failure": "@pytest.mark.xfail(reason='the reason')\ndef test_it(): assert False",
}
READS_SHARED = "def test_other(): pass\ndef test_it(shared): (shared / 'data.txt').read_text()"


def run_pytest(*arguments, **variables):
    environment = os.environ | {"CI": "", "WORKBENCH_SHARED": "", "PYTEST_ADDOPTS": ""} | variables
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def run_samples(folder, samples, *flags, **variables):
    """With this project's settings and conftest.py."""
    for name, source in samples.items():
        (folder / f"test_{name}.py").write_text(f"import pytest\n{source}\n")
    ours = ["-c", "pyproject.toml", "-p", "tests.conftest", "--confcutdir", folder]
    return run_pytest(*ours, *flags, folder, **variables)


def test_every_tracked_test_file_is_collected():
    need("git")
    if not (ROOT / ".git").exists():
        pytest.skip("Needs a git checkout.")
    tracked = subprocess.check_output(["git", "ls-files", "-z", "*.py"], cwd=ROOT, text=True).split("\0")
    # By content too, since a file with the wrong name is never collected either.
    looks_like_a_test = re.compile(r"^(?:(?:async )?def test_|class Test[A-Z])", re.MULTILINE)
    files = {
        name
        for name in tracked
        if (file := ROOT / name).is_file()
        and (file.name.startswith("test_") or looks_like_a_test.search(file.read_text("utf-8")))
    }
    ran = run_pytest("--collect-only", WORKBENCH_SHARED="not read while collecting")
    assert ran.returncode == 0, ran.stdout
    assert "tests/test_test_run.py" in files
    assert files - {line.partition("::")[0] for line in ran.stdout.splitlines()} == set()


def test_each_kind_of_skip_prints_its_reason(tmp_path):
    ran = run_samples(tmp_path, SKIPS)
    assert ran.returncode == 0, ran.stdout
    assert len(re.findall("^(?:SKIPPED|XFAIL) .*the reason", ran.stdout, re.MULTILINE)) == len(SKIPS)


@pytest.mark.parametrize("kind", SKIPS)
def test_each_kind_of_skip_fails_in_ci(kind, tmp_path):
    ran = run_samples(tmp_path, {kind: SKIPS[kind], "other": "def test_other(): pass"}, CI="true")
    assert ran.returncode != 0
    assert re.search("In CI a skip is a failure.*the reason", ran.stdout)


@pytest.mark.parametrize("flags", [(), ("-n", "2")], ids=["one process", "workers"])
def test_without_the_shared_folder_its_tests_are_counted_as_not_run(flags, tmp_path):
    ran = run_samples(tmp_path, {"reads": READS_SHARED}, *flags, CI="true")
    assert ran.returncode == 0, ran.stdout
    assert "NOT RUN: 1 marked `shared`" in ran.stdout
    assert "1 passed" in ran.stdout


def test_with_the_shared_folder_a_missing_file_is_a_failure(tmp_path):
    ran = run_samples(tmp_path, {"reads": READS_SHARED}, WORKBENCH_SHARED=str(tmp_path))
    assert "1 failed, 1 passed" in ran.stdout
    assert "NOT RUN" not in ran.stdout


@pytest.mark.skipif(os.name == "nt", reason="The pretend browsers are shell scripts.")
def test_the_first_browser_that_starts_is_used_unless_the_setting_names_one(tmp_path, monkeypatch):
    for name, status in (("chromium-browser", 1), ("microsoft-edge", 0), ("mine", 0)):
        (tmp_path / name).write_text(f"#!/bin/sh\nexit {status}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("WORKBENCH_TEST_BROWSER", raising=False)
    assert find_browser() == str(tmp_path / "microsoft-edge")

    monkeypatch.setenv("WORKBENCH_TEST_BROWSER", "mine")
    assert find_browser() == str(tmp_path / "mine")
    monkeypatch.setenv("WORKBENCH_TEST_BROWSER", "mistyped")
    with pytest.raises(AssertionError, match="not a program"):
        find_browser()
