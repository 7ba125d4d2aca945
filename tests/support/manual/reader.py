"""Follows one page from top to bottom, as a reader would: python -m tests.support.manual.reader PAGE"""

import contextlib
import io
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.manual.installs import borrow_libraries, copy_of_the_repository
from tests.support.manual.pages import PYTHON, SHELL, examples
from tests.support.manual.shown import Shown

_SERVE = re.compile(r"(\w+=\S+ )*(\S+/)?workbench serve\b")
_OTHER_SERVERS = ("python -m tests.support.manual.model", "valkey-server ")
# With -a, plain variables and functions reach the next command too.
_KEEPING_STATE = 'set -a -o pipefail\n{command}\nstatus=$?\nenv -0 > "$0"\nexit $status'


class Reader:
    """The shell and Python share one working directory and one environment."""

    def __init__(self, stack):
        self.stack, self.shown = stack, Shown()
        self.names, self.printed = {"__name__": "__main__"}, ""
        self.gateway, self.unfinished = None, []

    def follow(self, example):
        if example.file:
            self.save(example)
        elif example.language in PYTHON:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(self.shown.real(example.text), example.place, "exec"), self.names)
            self.printed = output.getvalue()
        elif example.language in SHELL:
            self.type_all(example)
        else:
            self.shown.compare(example.text, self.printed)

    def type_all(self, example):
        installs = example.notes.get("installs")
        is_source = installs == "this repository"
        with contextlib.chdir(copy_of_the_repository()) if is_source else contextlib.nullcontext():
            commands = example.commands()
            for number, (command, shown) in enumerate(commands, 1):
                if installs:
                    borrow_libraries()
                self.type(command, shown, example.notes if number == len(commands) else {})

    def save(self, example):
        path = Path(example.file)
        text = self.shown.real(example.text)
        if example.language == "diff":
            text = _edited(path.read_text("utf-8"), text.splitlines()[1:])
        elif example.is_addition:
            text = path.read_text("utf-8") + text
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    def type(self, command, shown, notes):
        command = self.shown.real(command)
        if _SERVE.match(command):
            self.serve(command, shown)
        elif command.startswith(_OTHER_SERVERS):
            self.start_and_wait(command)
        elif command.endswith("&"):
            self.start(command.removesuffix("&"), stdout=subprocess.DEVNULL)
        elif "background" in notes:
            process = self.start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            self.unfinished.append((process, shown, notes))
        elif "password" in notes:
            self.type_with_password(command, shown, notes)
        else:
            with tempfile.NamedTemporaryFile() as state:
                script = _KEEPING_STATE.format(command=command)
                process = self.start(script, state.name, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                self.finish(process, shown, notes)
                variables = dict(each.split("=", 1) for each in state.read().decode().split("\0") if each)
            os.environ.clear()
            os.environ.update(variables)
            os.chdir(variables["PWD"])

    def type_with_password(self, command, shown, notes):
        import termios  # Windows has none, and follows the pages that have only Python.

        keyboard, terminal = os.openpty()
        process = self.start(command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        # A prompt turns the echo off, and discards whatever was typed before that.
        while termios.tcgetattr(terminal)[3] & termios.ECHO and process.poll() is None:
            time.sleep(0.02)
        os.write(keyboard, f"{self.shown.real(notes['password'])}\n".encode())
        self.finish(process, shown, notes)

    def start(self, script, name="bash", stdin=subprocess.PIPE, **streams):
        process = subprocess.Popen(
            ["bash", "-c", script, name], stdin=stdin, text=True, start_new_session=True, **streams
        )
        self.stack.callback(_stop, process)
        return process

    def finish(self, process, shown, notes):
        typed = f"{self.shown.real(notes['types'])}\n" if "types" in notes else None
        self.printed, _ = process.communicate(typed, timeout=240)
        status = process.returncode
        assert status == int(notes.get("exit", 0)), f"{process.args[2]}\nexits with {status}:\n{self.printed}"
        if shown.strip():
            self.shown.compare(shown, self.printed)

    def finish_background(self):
        while self.unfinished:
            self.finish(*self.unfinished.pop(0))

    def serve(self, command, shown):
        """The reader stops the last gateway, and leaves this one running in a terminal of its own."""
        self.finish_background()
        if self.gateway:
            _stop(self.gateway)
        self.gateway = self.start_and_wait(command)
        if shown.strip():
            self.shown.compare(shown, self.printed)

    def start_and_wait(self, command):
        process, self.printed = self.start(command, stdout=subprocess.PIPE), ""
        while "Ready" not in self.printed:
            line = process.stdout.readline()
            assert line, f"{command}\ndid not start."
            self.printed += line
        return process


def _edited(text, diff):
    old, new = ("".join(f"{line[1:]}\n" for line in diff if not line.startswith(sign)) for sign in "+-")
    assert text.count(old) == 1, f"The file does not have these lines just once:\n{old}"
    return text.replace(old, new)


def _stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def main(page):
    with contextlib.ExitStack() as stack:
        reader = Reader(stack)
        for example in examples(Path(page)):
            if example.is_run:
                try:
                    reader.follow(example)
                except AssertionError as error:
                    error.add_note(f"In the example at {example.place}.")
                    raise
        reader.finish_background()


if __name__ == "__main__":
    main(sys.argv[1])
