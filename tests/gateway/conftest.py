import shutil
import socket

import pytest

from tests.support import environments, gateway
from tests.support.console import eventually

_MORE = """
[mcp.remote]
url = "http://127.0.0.1:{port}/mcp"
headers = {{ Authorization = "Bearer ${{INTERLOCK_MCP_REMOTE}}" }}
services = ["shop"]
hold = "200ms"
trust_read_only_hint = true

[mcp.git]
command = ["{python}", "-m", "mcp_server_git"]
services = ["shop"]
hold = "5m"
trust_read_only_hint = true
"""


@pytest.fixture(scope="session")
def gateway_project(tmp_path_factory):
    """Its folder, and the port of its HTTP server."""
    folder = tmp_path_factory.mktemp("gateway-project")
    shutil.copytree(gateway.PROJECT, folder, dirs_exist_ok=True)
    python = environments.python_of("mcp-server-git", gateway.GIT_SERVER.split())
    # While that server is down, no other test may be given its port.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with (folder / "interlock.toml").open("a") as policy:
            policy.write(_MORE.format(port=port, python=python))
        yield folder, port


@pytest.fixture
def gated(consoles, gateway_project):
    def add_services(console):
        for name in "shop", "hasty", "stranger":
            assert console.command("service", "add", name).returncode == 0
            console.tokens[name] = console.command("token", "create", name).stdout.strip()
        listing = gateway.request("tools/list")
        eventually(lambda: '"tools"' in gateway.Agent(console).post("desk", listing).text, 120)

    return consoles.shared(
        "gated",
        gateway_project[0],
        add_services,
        INTERLOCK_MCP_DESK="the desk's key",
        INTERLOCK_MCP_REMOTE="remote-key",
        INTERLOCK_MAX_RESULT_MB="1",
    )


@pytest.fixture
def console(gated):
    return gated


@pytest.fixture
def agent(console):
    return gateway.Agent(console)
