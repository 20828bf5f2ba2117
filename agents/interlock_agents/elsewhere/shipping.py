"""An ordinary MCP client, which reaches the warehouse through the gateway.

python -m interlock_agents.elsewhere.shipping kettle 3
"""

import argparse
import asyncio
import os
import sys

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, TextContent

from interlock.client import Client


async def ship(url: str, token: str, item: str, quantity: int) -> CallToolResult:
    headers = {"Authorization": f"Bearer {token}", "Interlock-Thread": f"Restock {item}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None) as http,
        mcp.Client(streamable_http_client(f"{url}/mcp/warehouse", http_client=http)) as warehouse,
    ):
        print("Asking the warehouse. The call waits for a reviewer.", file=sys.stderr)
        return await warehouse.call_tool("ship", {"item": item, "quantity": quantity})


def main() -> None:
    parser = argparse.ArgumentParser(description="Ship items through the MCP gateway.")
    parser.add_argument("item")
    parser.add_argument("quantity", type=int)
    given = parser.parse_args()
    try:
        # Only to find the console of `make run`. An MCP client needs no code of Interlock's.
        url = Client().url
        result = asyncio.run(ship(url, os.environ["INTERLOCK_TOKEN"], given.item, given.quantity))
    except* (ValueError, httpx2.HTTPError, mcp.MCPError) as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        sys.exit(f"The call did not go through: {first}")
    print(*(part.text for part in result.content if isinstance(part, TextContent)))
    sys.exit(result.is_error)


if __name__ == "__main__":
    main()
