import pytest

from tests.support.authoring import run, write
from workbench.build import BuildError, preview_component


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x = = 1", "invalid syntax"),
        ("response.blok('no')", "Did you mean 'block'?"),
        ("import wanaku; wanaku.log.warning('no')", "Did you mean 'warn'?"),
        ("from wanaku import respons", "Did you mean 'response'?"),
        ("from wanaku.response import rejectMalformed", "Did you mean 'reject_malformed'?"),
        ("import wanako", "Did you mean 'wanaku'?"),
        ("import pandas", "There is no module 'pandas'"),
        ("from . import rules", "no leading dot"),
        ("async def evaluate(ctx): pass", "cannot be async"),
        ("def evaluate(c): 'force' in c.arguments and response.block('no')", "Look in dict(c.arguments)"),
    ],
)
async def test_a_mistake_is_placed_and_explained(tmp_path, line, message):
    source = write(tmp_path, {"action.py": f"from wanaku import response\n{line}\ndef evaluate(ctx): pass"})
    with pytest.raises(BuildError) as caught:
        await preview_component(source)
    [problem] = caught.value.problems
    assert message in problem.message
    assert (problem.file, problem.line) == ("action.py", 2)


@pytest.mark.parametrize("verdict", ["'block'", "False", "{'allow': False}", "ctx.tool_name != 'drop'"])
async def test_a_returned_verdict_is_refused(tmp_path, verdict):
    text = f"from wanaku import log\ndef evaluate(ctx):\n    if ctx.tool_name:\n        return {verdict}\n"
    with pytest.raises(BuildError, match="every request would pass") as caught:
        await preview_component(write(tmp_path, {"action.py": text}))
    assert caught.value.problems[0].line == 4


@pytest.mark.parametrize(
    "files",
    [
        {"action.py": "import wanaku\ndef evaluate(ctx): return wanaku.response.block('no')"},
        {"action.py": "def evaluate(ctx):\n    def inner(): return 1\n    return None"},
        {
            "action.py": "import rules\ndef evaluate(ctx): return rules.block('no')",
            "rules.py": "from wanaku.response import block",
        },
    ],
)
async def test_other_returns_are_no_verdicts(tmp_path, files):
    assert await preview_component(write(tmp_path, files))


async def test_a_missing_evaluate_is_explained(tmp_path):
    with pytest.raises(BuildError, match="def evaluate"):
        await preview_component(write(tmp_path, {"action.py": "def evaluat(ctx): pass"}))


async def test_packages_dataclasses_and_patterns_work(tmp_path):
    files = {
        "action.py": """
            import logging
            from rules import Rule
            from wanaku import response
            try:
                import absent
            except ImportError:
                print("loading")

            def evaluate(ctx):
                logging.warning("checking")
                if Rule(r"drop\\s+table").matches(ctx.llm_result):
                    response.block("sql")
        """,
        "rules/__init__.py": "from .text import Rule",
        "rules/text.py": """
            import re
            from dataclasses import dataclass

            @dataclass(frozen=True)
            class Rule:
                pattern: str

                def matches(self, text):
                    return re.search(self.pattern, text, re.IGNORECASE)
        """,
    }
    ran = await run(await preview_component(write(tmp_path, files)), "DROP  TABLE t")
    assert (ran.detail, ran.refusal) == ("", ("block", "sql"))
    assert ran.logs == [("info", "loading"), ("warn", "WARNING:root:checking")]


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("def evaluate(ctx):\n    yield", "Uncaught TypeError: evaluate() is async or a generator"),
        ("def evaluate(ctx): pass\n1 / 0", "Uncaught ZeroDivisionError: division by zero at action.py:2"),
        ("def evaluate(ctx):\n    while True: pass", "The action used all"),
        ("import os\ndef evaluate(ctx):\n    os.listdir('/')", "Uncaught OSError: an action has no files"),
    ],
)
async def test_a_preview_stays_inside_the_sandbox_and_says_why_it_failed(tmp_path, text, detail):
    assert (await run(await preview_component(write(tmp_path, {"action.py": text})))).detail.startswith(
        detail
    )
