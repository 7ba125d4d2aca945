"""The three listeners: MCP, the management API and the inference proxy. Handlers only translate."""
