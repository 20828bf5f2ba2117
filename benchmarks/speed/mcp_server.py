"""An MCP server whose tools take no time, so that all of a call's time is overhead."""

import time

from mcp.server.mcpserver import MCPServer

server = MCPServer("bench", log_level="WARNING")


@server.tool()
def echo(number: int) -> str:
    """A rule allows it."""
    return str(number)


@server.tool()
def pay(amount: int) -> str:
    """It is reviewed. It says when it began, by the clock that all processes of a machine share."""
    return f"paid at {time.monotonic():.6f}"


if __name__ == "__main__":
    server.run()
