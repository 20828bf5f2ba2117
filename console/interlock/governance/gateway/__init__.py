"""The requests of MCP clients: from a web process to a worker, through the guard, and back."""
