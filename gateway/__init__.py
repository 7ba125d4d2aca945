"""The evaluator system and the MCP gateway around it. Nothing here knows about notebooks."""
