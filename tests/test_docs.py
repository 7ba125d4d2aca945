"""The manual's examples run, also as they were released. Its configurations load, and its links hold."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import workbench
from gateway.config import load_settings, read_config
from gateway.config.file import WanakuFile
from gateway.config.settings import Limits
from gateway.config.yamltext import read_yaml
from gateway.model.reasons import Reason
from tests.support.released import RELEASE
from workbench.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


def python_examples():
    """Each page's blocks as one script: today's, and the released ones that today's no longer are."""
    released = sorted((RELEASE / "manual").iterdir())
    scripts = {}
    for page in (*PAGES, *released):
        if script := "\n".join(blocks(page, "python")):
            scripts.setdefault(script, f"{RELEASE.name}/{page.name}" if page in released else page.name)
    return [pytest.param(script, id=name) for script, name in scripts.items()]


@pytest.mark.parametrize("script", python_examples())
def test_python_examples_run(script, tmp_path):
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pages_with("yaml")
def test_yaml_examples_load(page):
    for block in blocks(page, "yaml"):
        data = read_yaml(block, page.name).data
        if isinstance(data, dict) and data.keys() & WanakuFile.model_fields.keys():
            assert read_config(block, page.name).problems == []


def test_the_settings_example_loads_and_every_limit_is_listed(tmp_path):
    page = ROOT / "docs/configuration.md"
    (tmp_path / "workbench.toml").write_text(*blocks(page, "toml"))
    assert load_settings(tmp_path).limits.model_timeout_ms == 60_000
    assert [key for key in Limits.model_fields if f"`{key}`" not in page.read_text("utf-8")] == []


def test_every_reason_code_is_listed():
    page = (ROOT / "docs/engines.md").read_text("utf-8")
    assert [reason for reason in Reason if f"`{reason.short}`" not in page] == []


def test_every_command_is_listed():
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    assert [name for name in main.list_commands(None) if f"`workbench {name}" not in page] == []


def test_every_exported_name_is_listed():
    page = (ROOT / "docs/python-api.md").read_text("utf-8")
    assert set(re.findall(r"`wb\.(\w+)", page)) == set(workbench.__all__)
    assert all(getattr(workbench, name) for name in workbench.__all__)


def test_the_command_line_example_runs(tmp_path):
    [script] = blocks(ROOT / "docs/command-line.md", "sh")
    for line in script.splitlines():
        subprocess.run([sys.executable, "-m", *line.split()], cwd=tmp_path, check=True)
    assert (tmp_path / "review.html").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
