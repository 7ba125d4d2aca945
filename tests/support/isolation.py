"""Running a test with only loopback up, as any test of somebody else's agent must."""

import subprocess
import sys

import pytest

from tests.support.programs import need


def only_loopback(command):
    """The same command, in a network namespace of its own."""
    need("unshare", "ip")
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        pytest.skip("Needs the right to make a network namespace.")
    return ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]


def run_isolated(path):
    """Run the `trial_` functions of this file with only loopback up."""
    trials = [
        sys.executable,
        "-m",
        "pytest",
        "-o",
        "python_functions=trial_",
        "-p",
        "no:cacheprovider",
        "-s",
        path,
    ]
    ran = subprocess.run(only_loopback(trials), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-20_000:] + ran.stderr[-5000:]
    return ran.stdout
