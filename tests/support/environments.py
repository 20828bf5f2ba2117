"""Environments with older versions of LangGraph, as a project's own lock file would make them."""

import fcntl
import hashlib
import os
import subprocess
import sys

import uv

from interlock.conf.environment.overlay import cache_dir
from interlock.local import binaries

PINS = {
    # The lowest versions of LangGraph and LangChain that Interlock accepts.
    "1.0": """langgraph==1.0.10rc1 langgraph-prebuilt==1.0.8 langgraph-checkpoint==4.0.0
        langgraph-sdk==0.3.12 langchain==1.1.0 langchain-core==1.3.0 langchain-openai==1.1.14
        langchain-anthropic==1.2.0 deepagents==0.2.8 langsmith==0.7.31 pydantic==2.12.5""",
    "1.2": """langgraph==1.2.5 langgraph-prebuilt==1.1.0 langgraph-checkpoint==4.1.1
        langgraph-sdk==0.4.2 langchain==1.3.11 langchain-core==1.5.2 langchain-openai==1.3.4
        langchain-anthropic==1.5.4 deepagents==0.6.12 langsmith==0.8.18 pydantic==2.13.4""",
}


def python_with(version):
    if version not in PINS:
        return version
    return python_of("langgraph", PINS[version].split(), _interpreter(version))


def python_of(name, pins, interpreter=None):
    """Made once on a machine. Nothing may be installed into it afterwards."""
    interpreter = interpreter or os.path.realpath(sys.executable)
    key = hashlib.sha256(repr([pins, interpreter]).encode()).hexdigest()[:12]
    folder = cache_dir() / f"test-{name}-{key}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            run_uv("venv", "--clear", "--python", interpreter, folder)
            run_uv("pip", "install", "--compile", "--python", folder, *pins)
            (folder / "complete").touch()
    return folder / "bin" / "python"


def minor_version(chosen):
    """Of the LangGraph that `--langgraph` names."""
    if chosen in PINS:
        return chosen
    ask = "from importlib.metadata import version; print(version('langgraph'))"
    return ".".join(subprocess.check_output([chosen, "-c", ask], text=True).split(".")[:2])


def _interpreter(version):
    """One of them has another Python than the console, since all that they say is pickled."""
    if version == "1.2":
        return str(binaries.fetch("python 3.13.*", "python-3.13") / "python3.13")
    return os.path.realpath(sys.executable)


def run_uv(*words):
    subprocess.run([uv.find_uv_bin(), "--quiet", *words], cwd=cache_dir(), check=True)
