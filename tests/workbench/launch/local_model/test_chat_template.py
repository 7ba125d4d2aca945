"""Ollama itself renders each template, and must give what Jinja gives."""

from contextlib import closing

import httpx
import jinja2
import pytest

import workbench as wb
from workbench.launch.local_model import gguf_file, ollama
from workbench.launch.local_model.chat_template import for_ollama
from workbench.launch.local_model.steps import Steps

HEADERS = (
    "{{ bos_token }}{% if messages[0].role != 'system' %}<sys>Be \"kind\" \\ {{ '{{é}}' }}\n{% endif %}"
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>"
    "{% if not enable_thinking %}<think></think>{% endif %}{% endif %}"
)
NO_SYSTEM = (
    "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    "[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
)


def described(template):
    return gguf_file.Description("", template, "<s>", "</s>")


def chat(*roles):
    return [{"role": role, "content": f"{{{{ .System }}}} {index}"} for index, role in enumerate(roles)]


@pytest.fixture(scope="module")
def rendered(real_model):
    steps = Steps(print, None)
    server, api = ollama.start(None, None, steps)
    with closing(server):
        files = {"model.gguf": api.add_file(real_model, gguf_file.describe(real_model, steps).sha256)}

        def render(template, messages):
            api.create("m", files=files, template=for_ollama(described(template), "m"))
            body = {"model": "m", "messages": messages, "stream": False, "_debug_render_only": True}
            reply = httpx.post(f"{server.origin}/api/chat", json=body, timeout=300, trust_env=False)
            return reply.json()["_debug_info"]["rendered_template"]

        yield render


@pytest.mark.parametrize("roles", ["user", "system user", "system user assistant user assistant user"])
def test_the_prompt_is_the_models_own(rendered, roles):
    messages = chat(*roles.split())
    expected = jinja2.Template(HEADERS).render(
        messages=messages, add_generation_prompt=True, bos_token="<s>", eos_token="</s>"
    )
    assert rendered(HEADERS, messages) == expected


@pytest.mark.parametrize(
    "template", [NO_SYSTEM, NO_SYSTEM.replace("messages", "messages if m.role != 'system'")]
)
def test_a_model_with_no_system_role_still_gets_the_instructions(rendered, template):
    messages = [{"role": "system", "content": "Judge."}, {"role": "user", "content": "A call"}]
    assert rendered(template, messages) == "[user]Judge.\n\nA call[assistant]"


@pytest.mark.parametrize("template", ["{% for", "Hello", "{{ messages.__class__.__mro__[1] }}"])
def test_a_template_that_is_not_understood_is_refused(template):
    with pytest.raises(wb.Error, match=r"not understood.*llama\.cpp"):
        for_ollama(described(template), "m")
