"""Environments with older versions of LangGraph, as a project's own lock file would make them."""

import fcntl
import hashlib
import subprocess
import sys

import uv

from interlock.conf.environment.overlay import cache_dir

PINS = {
    # The lowest version of each library that Interlock accepts.
    "1.0": """langgraph==1.0.10rc1 langgraph-prebuilt==1.0.8 langgraph-checkpoint==4.0.0
        langgraph-sdk==0.3.3 langchain==1.1.0 langchain-core==1.3.0 langchain-openai==1.1.14
        langchain-anthropic==1.2.0 deepagents==0.2.8 langsmith==0.7.31 pydantic==2.12.5""",
    "1.2": """langgraph==1.2.5 langgraph-prebuilt==1.1.0 langgraph-checkpoint==4.1.1
        langgraph-sdk==0.4.2 langchain==1.3.11 langchain-core==1.5.2 langchain-openai==1.3.4
        langchain-anthropic==1.5.4 deepagents==0.6.12 langsmith==0.8.18 pydantic==2.13.4""",
}


def python_with(version):
    """Made once on a machine. Nothing may be installed into it afterwards."""
    pins = PINS[version].split()
    key = hashlib.sha256(repr([pins, sys.base_prefix]).encode()).hexdigest()[:12]
    folder = cache_dir() / f"test-langgraph-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            _uv("venv", "--clear", "--python", sys.executable, folder)
            _uv("pip", "install", "--compile", "--python", folder, *pins)
            (folder / "complete").touch()
    return folder / "bin" / "python"


def _uv(*words):
    subprocess.run([uv.find_uv_bin(), "--quiet", *words], cwd=cache_dir(), check=True)
