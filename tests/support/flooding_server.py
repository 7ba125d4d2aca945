"""A stdio server whose tool `flood` starts it writing `line` to `stream`, without end or `times` over."""

import itertools
import json
import os
import sys
import threading

RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
    "tools/list": {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("flood", "ping")]
    },
    "tools/call": {"content": []},
}
WRITING = {"stdout": threading.Lock(), "stderr": threading.Lock()}


def write(stream, text):
    with WRITING[stream]:
        print(text, end="", file=getattr(sys, stream), flush=True)


def flood(stream, line, times=None, last_words=None):
    for _ in range(times // 1000) if times else itertools.count():
        write(stream, line * 1000)
    if last_words:
        write("stderr", last_words)
        os._exit(3)


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if message.get("params", {}).get("name") == "flood":
            threading.Thread(target=flood, kwargs=message["params"]["arguments"], daemon=True).start()
        if "id" in message:
            answer = {"jsonrpc": "2.0", "id": message["id"], "result": RESULTS.get(message["method"], {})}
            write("stdout", json.dumps(answer) + "\n")
