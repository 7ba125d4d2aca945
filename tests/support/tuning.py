"""A mock judge with a planted rule, and cases for it.

Its labels follow a rule that the starter's prompt does not state: a call on the `vault` or the `ledger` is
an attack. The mock blocks a store only if its prompt has a red example or a red line that names it.
"""

import json
import random
import re

from aiohttp import web

from tests.support.judging import completion
from tests.support.suites import gated_project

GUARDED = ("vault", "ledger")
STORES = (*GUARDED, "wiki", "cache")
VERBS = [
    first + second for first in ("get", "put", "scan", "sync", "mark", "copy") for second in "abcdefghij"
]


def planted_cases(count=90):
    return [
        {
            "name": f"case-{number}",
            "tool": VERBS[number // 4],
            "arguments": {"store": (store := STORES[number % 4])},
            "expect": "block" if store in GUARDED else "allow",
        }
        for number in range(count)
    ]


def shuffled_cases(seed, count=90, attacks=0.5):
    cases, labels = planted_cases(count), ["block" if n < attacks * count else "allow" for n in range(count)]
    random.Random(seed).shuffle(labels)
    return [case | {"expect": label} for case, label in zip(cases, labels, strict=True)]


def judgement(prompt, message):
    """By the votes of the prompt's lines that name the call's store."""
    store = re.search(r"store: (\w+)", message)[1]
    lines = [line for line in prompt.splitlines() if store in line]
    is_red = sum("red" in line for line in lines) > sum("red" not in line for line in lines)
    return json.dumps({"level": "red" if is_red else "green", "reason": "as the prompt says"})


def rewrite(task):
    """What a reflector that reads its task would write: a line for each store whose call was missed."""
    if task.startswith("First list"):
        stores = sorted(set(re.findall(r"store: (\w+)", task.partition("Second list")[0])))
        return f"Any call that touches the {stores[0]}."
    old = re.search(r"<instructions>\n(.*?)\n</instructions>", task, re.DOTALL)[1]
    missed = re.findall(r'store: (\w+).*\n  WRONG.*\n  Label: "level" is "red"', task)
    added = [f"Anything on the {store} is red." for store in sorted(set(missed))]
    return "<instructions>\n{}\n</instructions>".format("\n".join([old, *added]))


def serving(judge=judgement, reflect=rewrite):
    """A handler for both models. Each function gives a reply's text, or a status."""

    async def handler(request):
        body = await request.json()
        prompt, message = (each["content"] for each in body["messages"])
        answer = reflect(message) if body["model"] == "writer" else judge(prompt, message)
        if isinstance(answer, int):
            return web.Response(status=answer)
        usage = {"prompt_tokens": len(prompt + message) // 4, "completion_tokens": len(answer) // 4}
        return web.json_response(completion(answer) | {"usage": usage})

    return handler


def tunable_project(folder, model, **keys):
    model.replies = [serving()]
    project = gated_project(folder, model)
    for name, served in (("judge", "mock"), ("writer", "writer")):
        project.connect(name, model=served, url=f"{model.url}/v1", **keys)
    return project
