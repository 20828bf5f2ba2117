"""Runs a script with LangGraph's JavaScript SDK, which is installed from npm into a cache."""

import fcntl
import json
import os
import shutil
import subprocess
from pathlib import Path

from interlock.local import binaries

# The version that Agent Chat UI has locked.
VERSION = "1.8.10"


def run(script, given):
    """The script reads `given` from its input. Returns what it has printed, as JSON."""
    node = node_folder()
    environment = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
    # A script given as text finds its imports from the folder that it runs in.
    done = subprocess.run(
        [node / "node", "--input-type=module", "--eval", script.read_text()],
        cwd=_installed(node, environment),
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


def _installed(node, environment):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "interlock" / f"langgraph-sdk-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            # Its peers are only for React and for types.
            options = ["--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"]
            package = f"@langchain/langgraph-sdk@{VERSION}"
            command = [node / "npm", "install", "--prefix", folder, *options, package]
            subprocess.run(command, env=environment, check=True, timeout=600)
            (folder / "complete").touch()
    return folder
