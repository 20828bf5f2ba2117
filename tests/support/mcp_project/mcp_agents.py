import asyncio
from pathlib import Path

from kit_model import Planned
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.mcp import MCPAdapter


async def make():
    tools = await MCPAdapter(Path(__file__).with_name("mcp_bank.py")).list_tools()
    return create_agent(Planned(), tools, middleware=[HumanInTheLoopMiddleware({"pay": True})])


at_import = asyncio.run(make())
