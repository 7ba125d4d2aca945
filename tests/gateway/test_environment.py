import ast
import re
from pathlib import Path

import pytest

from gateway import environment

ROOT = Path(__file__).parents[2]


def test_no_other_module_names_a_variable_or_parses_a_reference():
    """Ruff bans os.environ elsewhere. This catches a name that is handed to a library, such as click."""
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for package in ("gateway", "workbench")
        for path in (ROOT / package).rglob("*.py")
        if path != ROOT / "gateway/environment.py"
        for call in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(call, ast.Call)
        for node in (*call.args, *(keyword.value for keyword in call.keywords))
        if isinstance(node, ast.Constant) and re.fullmatch(r"(WANAKU|WORKBENCH)_\w+|env:", str(node.value))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("variable", "level"),
    [("", "info"), ("warn", "warning"), ("hyper=trace", "info"), ("info,wanaku_x=debug", "debug")],
)
def test_rust_log(monkeypatch, variable, level):
    monkeypatch.setenv("RUST_LOG", variable)
    assert environment.log_level() == level
