"""An MCP server whose tools take no time, so that all of a call's time is overhead."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("bench", log_level="WARNING")


@server.tool()
def echo(number: int) -> str:
    """A rule allows it."""
    return str(number)


@server.tool()
def pay(amount: int) -> str:
    """It is reviewed."""
    return "paid"


if __name__ == "__main__":
    server.run()
