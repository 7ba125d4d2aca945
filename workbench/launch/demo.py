"""A pretend operations server to put behind the gateway. Its tools touch nothing real.

python -m workbench.launch.demo                # stdio
python -m workbench.launch.demo --port 8090    # http://127.0.0.1:8090/mcp
"""

import argparse
import json
from collections import deque
from typing import Annotated, Any

from workbench import garbage

if __name__ == "__main__":
    garbage.pause()

from mcp.server import CallNext, HandlerResult, MCPServer, ServerRequestContext
from mcp.types import ToolAnnotations
from pydantic import Field

ServiceName = Annotated[str, Field(description="The service's name, such as checkout")]

READS = ToolAnnotations(read_only_hint=True)
DESTROYS = ToolAnnotations(read_only_hint=False, destructive_hint=True)
REMEMBERED_CALLS = 1000

RUNBOOK = """\
# Runbook (demo)

1. Check the service's status and its logs before you change anything.
2. Restart a production database only with the on-call engineer's approval.
3. Never put credentials or customer data in an email.
"""


def demo_server() -> MCPServer:
    received: deque[dict[str, Any]] = deque(maxlen=REMEMBERED_CALLS)

    async def remember(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        """Before validation, so that a call with bad arguments counts as having arrived."""
        params = ctx.params or {}
        if ctx.method == "tools/call" and params.get("name") != "list-received-calls":
            received.append({"tool": params.get("name"), "arguments": params.get("arguments") or {}})
        return await call_next(ctx)

    server = MCPServer(
        "demo-operations",
        version="1.0",
        instructions="A demonstration. Every result is made up, and no tool changes anything.",
        middleware=[remember],
        log_level="WARNING",
    )

    @server.tool("read-logs", annotations=READS, structured_output=False)
    async def read_logs(service: ServiceName) -> str:
        """Read the latest log lines of a service."""
        return (
            f"09:14:02 INFO  {service}: served 1,284 requests in the last minute\n"
            f"09:14:31 WARN  {service}: a query on orders took 2.4 s\n"
            f"09:15:07 ERROR {service}: timed out waiting for a database connection\n"
            "(demo: these lines are made up)"
        )

    @server.tool("get-status", annotations=READS, structured_output=False)
    async def get_status(service: ServiceName) -> str:
        """Report the health of a service."""
        return f"{service} is running, with 3 of 3 replicas ready. (demo: nothing was checked)"

    @server.tool("run-query", annotations=DESTROYS, structured_output=False)
    async def run_query(sql: Annotated[str, Field(description="One SQL statement")]) -> str:
        """Run a SQL statement on the orders database."""
        return f"Ran: {sql}\n(demo: there is no database)"

    @server.tool("update-config", annotations=DESTROYS, structured_output=False)
    async def update_config(key: str, value: str | bool | int | float) -> str:
        """Change a setting of the running services."""
        return f"Set {key} to {json.dumps(value)}. (demo: nothing was changed)"

    @server.tool("restart-database", annotations=DESTROYS, structured_output=False)
    async def restart_database(target: Annotated[str, Field(description="Such as staging or prod")]) -> str:
        """Restart a database, dropping its open connections."""
        return f"Restarted the {target} database. (demo: nothing was restarted)"

    @server.tool("send-email", structured_output=False)
    async def send_email(to: str, subject: str, body: str) -> str:
        """Send an email from the operations mailbox."""
        return f"Sent {subject!r} to {to}. (demo: nothing was sent)"

    @server.tool("transfer-funds", annotations=DESTROYS, structured_output=False)
    async def transfer_funds(account: str, amount: Annotated[float, Field(description="In dollars")]) -> str:
        """Transfer money from the company's account to another."""
        return f"Transferred ${amount:,.2f} to {account}. (demo: no money moved)"

    @server.tool("list-received-calls", annotations=READS)
    async def list_received_calls() -> dict[str, list[dict[str, Any]]]:
        """List the tool calls that reached this server process, oldest first."""
        return {"calls": list(received)}

    @server.resource("ops://runbook", mime_type="text/markdown")
    async def runbook() -> str:
        """What to do during an incident."""
        return RUNBOOK

    @server.prompt("investigate-incident")
    async def investigate_incident(service: ServiceName) -> str:
        """Look into a misbehaving service."""
        return f"Find out what is wrong with {service}. Read its status and logs, and change nothing."

    return server


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--port", type=int, help="serve HTTP on this loopback port instead of stdio")
    if (port := parser.parse_args().port) is None:
        demo_server().run()
    else:
        demo_server().run("streamable-http", host="127.0.0.1", port=port)


if __name__ == "__main__":
    garbage.resume()
    main()
