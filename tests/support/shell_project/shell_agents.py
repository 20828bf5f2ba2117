import os

from deepagents import backends
from deepagents.middleware import FilesystemMiddleware
from kit_model import Planned
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HostExecutionPolicy,
    HumanInTheLoopMiddleware,
    ShellToolMiddleware,
)
from langchain_core.tools import tool

ROOT = os.environ["SHELL_WORKSPACE"]
GATE = HumanInTheLoopMiddleware({"shell": True})
HURRY = HostExecutionPolicy(command_timeout=2, termination_timeout=0.1)


def build(*middleware):
    return create_agent(Planned(), [], middleware=middleware)


gated = build(ShellToolMiddleware(ROOT, startup_commands="STARTED=yes"), GATE)
ungated = build(ShellToolMiddleware(ROOT))
hasty = build(ShellToolMiddleware(ROOT, execution_policy=HURRY))
temporary = build(ShellToolMiddleware(), GATE)
posix = build(ShellToolMiddleware(ROOT, shell_command="/bin/sh"), GATE)


def deep():
    """A factory, so that the others load with a deepagents that has no local shell."""
    backend = backends.LocalShellBackend(root_dir=ROOT, virtual_mode=True)
    return build(FilesystemMiddleware(backend=backend))


def coder():
    backend = backends.LocalShellBackend(root_dir=ROOT, virtual_mode=True)
    gated_tools = dict.fromkeys(["execute", "write_file", "edit_file", "read_file"], True)
    return build(FilesystemMiddleware(backend=backend), HumanInTheLoopMiddleware(gated_tools))


@tool
def hand_over(plan: str) -> str:
    """Have a subagent with a shell of its own follow a plan."""
    return gated.invoke({"messages": [("user", plan)]})["messages"][-2].text


manager = create_agent(Planned(), [hand_over], middleware=[ShellToolMiddleware(ROOT)])
