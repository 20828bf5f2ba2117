"""The MCP server behind the gateway."""

import os

from mcp.server import MCPServer

from benchmarks.chaos import ledger

server = MCPServer("bank", log_level="WARNING")


@server.tool()
def wire(order: str, amount: int) -> str:
    """Pay for an order."""
    try:
        ledger.book(order, amount)
    except TimeoutError:
        # A crash, so that no answer comes at all.
        os._exit(1)
    return f"paid {order}"


if __name__ == "__main__":
    server.run()
