"""Write, prove and run guardrails for MCP tool calls."""
