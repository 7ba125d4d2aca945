import subprocess
import sys

import workbench as wb


def test_the_public_names():
    names = (
        "Call Case Cases Conflict Error Gateway InvalidInput Project Result Studio "
        "call explain list_tools load_cases load_ipython_extension local_model scenario"
    )
    assert wb.__all__ == names.split()
    assert all(getattr(wb, name).__name__ == name for name in wb.__all__)


def test_importing_the_package_imports_no_part_of_it():
    code = "import sys, workbench; print([m for m in sys.modules if m.startswith(('gateway', 'workbench.'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
