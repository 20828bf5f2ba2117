"""Examples of agents that run elsewhere: one for the call API, and one for the MCP gateway."""
