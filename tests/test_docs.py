"""The manual lists what the product has, names nothing that it lacks, and its links hold."""

import re

import pytest

import workbench
from gateway.config.settings import Limits
from gateway.model.reasons import Reason
from tests.support.manual.names import unknown_in_shell
from tests.support.manual.pages import PAGES, ROOT, name_of, prose
from workbench.cli import main

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def test_every_limit_is_listed():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in Limits.model_fields if f"`{key}`" not in page] == []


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


@each_page
def test_the_commands_in_sentences_exist(page):
    spans = re.findall(r"`([^`\n]+)`", prose(page))
    assert [name for span in spans for name in unknown_in_shell(span)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
