"""The nearest check of what is not run: the commands, flags, methods and arguments that it names exist."""

import ast
import inspect
import re

import click

import workbench as wb
from tests.support.manual.pages import ROOT
from workbench.cli import main

_COMMAND = re.compile(r"(?:^|(?<!import)(?<!from)[ (/])workbench ([a-z][^\n#|;>`]*)")
_MODULE = re.compile(r"python -m ((?:benchmarks|workbench|gateway|tests)[\w.]*)")
_SCRIPT = re.compile(r"python -m (benchmarks[\w.]*)([^\n#]*)")
_RUN = re.compile(r"(?<![\w.])\./run ([a-z]+)")
_PATH = re.compile(r"(?<= )(?:tests/[\w/.]+|hatch_build\.py|requirements\.lock)")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_OWNERS = {"wb": "", "project": "Project", "gw": "Gateway", "gateway": "Gateway"}


def unknown_in_shell(text):
    unknown = []
    for module in _MODULE.findall(text):
        path = ROOT / module.replace(".", "/")
        if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists()):
            unknown.append(module)
    for line in _COMMAND.findall(_QUOTED.sub("TEXT", text.replace("\\\n", " ")).replace(" | --", " --")):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][a-z-]*", words[0]):
            command = command.get_command(None, words.pop(0))
        if command is None:
            unknown.append(f"workbench {line}")
        elif not command.context_settings.get("ignore_unknown_options"):
            flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
            used = re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words))
            unknown += [f"{flag} of {command.name}" for flag in used if flag not in {*flags, "--help"}]
    return unknown


def unknown_in_checkout(text):
    """The tasks of `./run`, the flags of benchmarks, and paths."""
    tasks = _RUN.findall((ROOT / "run").read_text("utf-8"))
    unknown = [f"./run {task}" for task in _RUN.findall(text) if task not in tasks]
    for module, arguments in _SCRIPT.findall(text):
        path = ROOT / module.replace(".", "/")
        source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
        unknown += [flag for flag in re.findall(r"--[\w-]+", arguments) if f'"{flag}"' not in source]
    return unknown + [path for path in _PATH.findall(text) if not (ROOT / path).exists()]


def unknown_in_python(text):
    unknown = []
    for call in ast.walk(compile(text, "example", "exec", ast.PyCF_ONLY_AST)):
        match call:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) if name in _OWNERS:
                owner = getattr(wb, _OWNERS[name]) if _OWNERS[name] else wb
                keywords = {each.arg: None for each in call.keywords if each.arg}
                given = call.args if owner is wb else [name, *call.args]
                try:
                    inspect.signature(getattr(owner, method)).bind_partial(*given, **keywords)
                except AttributeError:
                    unknown.append(f"{name}.{method}")
                except TypeError as error:
                    unknown.append(f"{name}.{method}: {error}")
    return unknown
