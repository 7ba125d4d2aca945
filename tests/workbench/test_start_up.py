"""What a new process loads."""

import subprocess
import sys

import pytest

import workbench as wb


@pytest.mark.parametrize(
    ("code", "unneeded"),
    [
        ("wb.Project('.')", {"pydantic", "asyncio", "wasmtime", "jinja2"}),
        ("wb.Project('.').config", {"wasmtime", "jinja2", "gateway.pipeline"}),
        ("wb.Project('.').run(wb.call('t'))", {"jinja2", "workbench.cases", "workbench.suite.results"}),
        (
            "import workbench.cli; workbench.cli.main(['--help'], standalone_mode=False)",
            {"pydantic", "asyncio"},
        ),
    ],
)
def test_a_new_process_loads_only_what_it_uses(tmp_path, code, unneeded):
    wb.Project.create(tmp_path)
    program = f"import sys, workbench as wb; {code}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).splitlines()[
        -1
    ]
    assert "workbench" in loaded.split() and not unneeded.intersection(loaded.split())
