"""The console that the tests of the gateway and of the client share. It has no graphs."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import environments

PROJECT = Path(__file__).with_name("gateway_project")
VARIABLES = {
    "INTERLOCK_MCP_DESK": "the desk's key",
    "INTERLOCK_MCP_REMOTE": "remote-key",
    "INTERLOCK_MAX_RESULT_MB": "1",
}

_GIT_SERVER = "mcp-server-git==2026.10.19 mcp==2.4.1 gitpython==3.2.1"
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
# One process for all; the command line would start two for each.
_ADD_SERVICES = """
import django, json, sys
django.setup()
from interlock.accounts import people, services
for name in sys.argv[1:]:
    services.add_service(name)
print(json.dumps({name: people.create_token(name) for name in sys.argv[1:]}))
"""


@contextmanager
def project_in(folder):
    """Gives the folder, and the port of its HTTP server."""
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    python = environments.python_of("mcp-server-git", _GIT_SERVER.split())
    # While that server is down, no other test may be given its port.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with (folder / "interlock.toml").open("a") as policy:
            policy.write(_MORE.format(port=port, python=python))
        yield folder, port


def prepare(console):
    # Not at the top, where every process of a test session would load the MCP library.
    from tests.support import gateway

    said = subprocess.check_output(
        [sys.executable, "-c", _ADD_SERVICES, "shop", "hasty", "stranger", "billing"],
        env=console.env | {"DJANGO_SETTINGS_MODULE": "interlock.settings"},
    )
    console.tokens |= json.loads(said)
    gateway.wait_until_served(console)
