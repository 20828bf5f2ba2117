"""The MCP gateway at /mcp/NAME. It only passes requests on: workers call the servers."""
