"""Programs that some tests need and that the product does not install. Without one, its tests are skipped."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

BROWSER_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "microsoft-edge-stable",
    "brave",
    "brave-browser",
)
MACOS_BROWSERS = ("Chromium", "Google Chrome", "Microsoft Edge", "Brave Browser")
WINDOWS_BROWSERS = (
    "Chromium/Application/chrome.exe",
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "BraveSoftware/Brave-Browser/Application/brave.exe",
)


def need(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"Needs {' and '.join(missing)} on PATH.")


def need_browser():
    """The path of a Chrome-like browser."""
    return find_browser() or pytest.skip(
        "Needs Chromium, Chrome, Edge or Brave. Install one, or set WORKBENCH_TEST_BROWSER to its program."
    )


def find_browser():
    if chosen := os.environ.get("WORKBENCH_TEST_BROWSER"):
        path = shutil.which(Path(chosen).expanduser() if chosen.startswith("~") else chosen)
        assert path, f"WORKBENCH_TEST_BROWSER is {chosen}, which is not a program. Correct it, or unset it."
        return path
    return next((path for path in map(shutil.which, _browser_places()) if path and _starts(path)), None)


def _browser_places():
    yield from BROWSER_NAMES
    for folder in (Path("/Applications"), Path.home() / "Applications"):
        yield from (str(folder / f"{name}.app/Contents/MacOS/{name}") for name in MACOS_BROWSERS)
    for folder in filter(None, map(os.environ.get, ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"))):
        yield from (str(Path(folder, place)) for place in WINDOWS_BROWSERS)


def _starts(path):
    """Ubuntu's chromium-browser may be a script that only asks for a snap. On Windows this opens a window."""
    return os.name == "nt" or subprocess.run([path, "--version"], capture_output=True).returncode == 0
