"""Runs a script with a JavaScript SDK, which is installed from npm into a cache."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

from interlock.local import binaries

# The version that Agent Chat UI has locked.
LANGGRAPH_SDK = "@langchain/langgraph-sdk@1.8.10"
MCP_SDK = "@modelcontextprotocol/sdk@1.32.3"


def run(script, given, package=LANGGRAPH_SDK):
    """The script reads `given` from its input. Returns what it has printed, as JSON."""
    node = node_folder()
    environment = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    # A script given as text finds its imports from the folder that it runs in.
    done = subprocess.run(
        [node / "node", "--input-type=module", "--eval", script.read_text()],
        cwd=_installed(package, node, environment),
        env=environment,
        input=json.dumps(given),
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def node_folder():
    npm = shutil.which("npm")
    if npm and Path(npm).with_name("node").exists():
        return Path(npm).parent
    return binaries.fetch("nodejs 22.*", "nodejs")


def _installed(package, node, environment):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "interlock" / package.removeprefix("@").replace("/", "-")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            # Their peers are only for React and for types, or are dependencies too.
            options = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"]
            command = [node / "npm", "install", "--prefix", folder, *options, package]
            subprocess.run(command, env=environment, check=True, timeout=600)
            (folder / "complete").touch()
    return folder
