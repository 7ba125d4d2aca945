"""The gateway as an MCP client. `Upstreams` holds an `Upstream` for each forward, which holds sessions."""
