"""A model's own chat template, which is in Jinja, as the Go template that Ollama needs.

Ollama guesses from a short list of templates, and otherwise sends the model no system prompt at all. So we
render the real template around marks, and keep the text that it puts between them.
"""

import json
import re
from collections.abc import Sequence
from datetime import date
from typing import NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from gateway.model.errors import Error
from workbench.launch.local_model.gguf_file import Description

_TODAY = date(2025, 1, 1)
"""Some templates state the date. A judge must not change its mind overnight."""
_TRAINING_TAG = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


def for_ollama(model: Description, name: str) -> str:
    if not model.chat_template:
        raise Error(f"{name} has no chat template, so it cannot follow a prompt. Take its instruct version.")
    try:
        opening, closing = _between(model, ["user"])
        _, after_user, after_assistant, _ = _between(model, ["user", "assistant", "user"])
    except Exception as error:  # A template is a program, and can raise anything.
        raise Error(
            f"The chat template of {name} is not understood ({error}). Try server='llama.cpp'."
        ) from None
    try:
        before_system, after_system, _ = _between(model, ["system", "user"])
    except TemplateError:  # It has no system role, so the instructions lead the first message.
        before_system, after_system = opening, "\n\n"
    return (
        f"{{{{ if .System }}}}{_text(before_system)}{{{{ .System }}}}{_text(after_system)}"
        f"{{{{ else }}}}{_text(opening)}{{{{ end }}}}"
        '{{ $last := "" }}{{ range .Messages }}{{ if ne .Role "system" }}'
        f'{{{{ if eq $last "assistant" }}}}{_text(after_assistant)}{{{{ else if $last }}}}{_text(after_user)}'
        "{{ end }}{{ .Content }}{{ $last = .Role }}{{ end }}{{ end }}" + _text(closing)
    )


def _between(model: Description, roles: Sequence[str]) -> list[str]:
    """The text before, between and after the messages of a chat with these roles."""
    # The template comes with the model, so it is not trusted.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    source = _TRAINING_TAG.sub(
        lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", model.chat_template
    )
    rendered = environment.from_string(source).render(
        messages=[{"role": role, "content": f"\ue000{index}\ue000"} for index, role in enumerate(roles)],
        add_generation_prompt=True,
        enable_thinking=False,
        bos_token=model.bos_token,
        eos_token=model.eos_token,
        strftime_now=_TODAY.strftime,
        raise_exception=_refuse,
    )
    parts = rendered.split("\ue000")
    if parts[1::2] != [str(index) for index in range(len(roles))]:
        raise TemplateError("it leaves out a message, or repeats one")
    return parts[::2]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _text(text: str) -> str:
    """As a quoted string, in which braces mean nothing to Go."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}"
