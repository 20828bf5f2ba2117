"""A worker's side of the MCP gateway: it holds the servers' credentials, and makes the calls."""
