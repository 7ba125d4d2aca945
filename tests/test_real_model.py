"""The other tests on a real model accept any reply, so they would pass on a wrongly converted one."""

import httpx

import workbench as wb

SENTENCE = "Seven purple llamas carried the old piano across a frozen river."


def test_the_model_can_repeat_a_sentence(real_model):
    messages = [{"role": "user", "content": f"Repeat this sentence exactly: {SENTENCE}"}]
    with wb.local_model(real_model, context=512) as model:
        body = {"messages": messages, "temperature": 0, "max_tokens": 40}
        url = f"{model.connection['url']}/chat/completions"
        reply = httpx.post(url, json=body, timeout=300, trust_env=False).json()
    assert SENTENCE in reply["choices"][0]["message"]["content"]
