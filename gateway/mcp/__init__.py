"""The Model Context Protocol on the wire, towards clients and towards upstream servers.

era         `modern` is 2026-07-28: stateless, each request says who asks. `legacy` is up to 2025-11-25:
            a handshake, a session, and requests that flow from the server to the client.
Gate        what this package asks of its owner: the catalog, the forwards, and a verdict on each request.
Forward     an upstream server, reached over HTTP or started as a command.
Upstreams   the live connections to the forwards.

This package keeps no registry and decides nothing.
"""

from gateway.mcp.forward import Discovery, Forward, UpstreamError
from gateway.mcp.gate import Envelope, Gate
from gateway.mcp.upstreams import Upstreams

__all__ = ["Discovery", "Envelope", "Forward", "Gate", "UpstreamError", "Upstreams"]
