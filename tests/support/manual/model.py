"""A scripted model at Ollama's address, for the examples that name one: python -m tests.support.manual.model

As a judge, it answers as the stand-in does. As an agent's model, it makes the call that the user's first word
stands for, and then repeats the result.
"""

import asyncio
import json
from contextlib import AsyncExitStack

from tests.support.agent_model import AgentModel, Use
from workbench.replies.stand_in import answer

CALLS = {
    "Stage": Use("git_add", {"repo_path": ".", "files": [".env"]}),
    "Commit": Use("git_commit", {"repo_path": ".", "message": "Add the notes"}),
}


def script(seen):
    if not seen.body.get("tools"):
        return json.dumps(answer("\n".join(seen.said("system")), seen.said("user")[0]))
    if results := seen.said("tool"):
        return results[-1]
    return CALLS[seen.said("user")[0].split()[0]]


async def main():
    async with AsyncExitStack() as stack:
        await AgentModel(script).start(stack, port=11434)
        print("Ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
