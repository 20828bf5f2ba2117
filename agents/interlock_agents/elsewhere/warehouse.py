"""An MCP server that knows nothing of Interlock, and only pretends to ship.

The gateway starts it at the first request for /mcp/warehouse.
"""

import secrets

from mcp.server import MCPServer

server = MCPServer("warehouse", log_level="WARNING")


@server.tool()
def ship(item: str, quantity: int) -> str:
    """Send items from the warehouse to the shop."""
    return f"Shipped {quantity} x {item}, as parcel {secrets.token_hex(3).upper()}."


if __name__ == "__main__":
    server.run()
