"""The gateway's process when a notebook launches it.

It reads its orders as one line of JSON, so the token is on no command line. It loads while the
notebook builds and stops the last launch, goes on at a second line, and answers with one of its own.
"""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from gateway import programs
from gateway.server import process
from workbench import garbage
from workbench.launch.stop_file import cancel_when_made

PATIENCE_SECONDS = 4
"""After the kernel has died, a gateway that has not stopped by then is ended."""


def main() -> None:
    garbage.pause()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # So that nothing else can write to the notebook's pipe.
    if line := sys.stdin.readline():
        orders = json.loads(line)
        process.run(_serve(orders, answers), parent=orders["parent"], patience=PATIENCE_SECONDS)


async def _serve(orders: dict[str, Any], answers: TextIO) -> None:
    serving = asyncio.current_task()
    assert serving
    watching = asyncio.create_task(cancel_when_made(Path(orders["stop_file"]), serving))
    serving.add_done_callback(lambda _: watching.cancel())
    for program in orders["programs"]:
        with suppress(OSError, ValueError):  # Its forward will say why.
            await programs.head_start(programs.Program(*program))

    from gateway.model.errors import Error
    from gateway.server.listeners import Address, listen
    from workbench.launch.options import Options
    from workbench.launch.runtime import running

    def listen_again(name: str, port: int) -> Any:
        """The last launch's port if it is free, so that a pasted client configuration stays right."""
        try:
            return listen(name, Address(port=port))
        except Error:
            return listen(name, Address())

    def tell(**answer: Any) -> None:
        with suppress(OSError):
            print(json.dumps(answer), file=answers, flush=True)

    if not (line := await asyncio.to_thread(sys.stdin.readline)):
        return
    try:
        sockets = {name: listen_again(name, port) for name, port in json.loads(line).items()}
        async with running(Options(**orders["options"]), sockets) as given:
            ports = {name: Address.of(bound).port for name, bound in sockets.items()}
            tell(ports=ports, given_servers=given)
            await asyncio.Event().wait()
    except (Error, OSError) as error:
        with process.leaving_no_children():  # Those with a head start, which no forward has taken.
            tell(error=str(error))


if __name__ == "__main__":
    main()
