"""The gateway as an MCP server. `endpoint` answers each message, and `relay` passes calls on."""
