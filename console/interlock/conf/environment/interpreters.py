"""Finds the Python for a project's agents, and asks it what it has installed."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from interlock.conf import variables
from interlock.protocol.errors import SetupError

# Any Python can run this, so that one which is too old is named as that.
_DESCRIBE = """
import sys
# Without the current folder, where a project may have a `platform` or a `json` of its own.
sys.path = [entry for entry in sys.path if entry]
import json, platform, sysconfig
packages = []
if sys.version_info >= (3, 8):
    from importlib import metadata
    packages = [[each.metadata["Name"], each.version] for each in metadata.distributions()
                if each.metadata.get("Name")]
print("\\n" + json.dumps({
    "version": platform.python_version(),
    "build": "%s %s" % (sysconfig.get_config_var("SOABI"), sysconfig.get_platform()),
    "prefix": sys.prefix,
    "is_virtual": sys.prefix != getattr(sys, "base_prefix", sys.prefix),
    "packages": packages,
}))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    # Compiled packages fit only one build.
    build: str
    prefix: str
    is_virtual: bool
    # Versions, by package name.
    packages: dict[str, str]

    @property
    def installable(self) -> dict[str, str]:
        """Without versions that uv cannot read, such as Debian's "1.1build1"."""
        return {name: version for name, version in self.packages.items() if _is_valid(version)}


def of_project(config_path: Path, given: str | None) -> str | None:
    """The Python that is given, else that of a `.venv` beside the config, if it has LangGraph."""
    if given := given or variables.text("PYTHON"):
        return _located(given)
    beside = config_path.with_name(".venv")
    if any(beside.glob("lib/python*/site-packages/langgraph-*.dist-info")):
        return _located(str(beside))
    return None


def _located(given: str) -> str:
    path = os.path.expanduser(given)
    is_folder = os.path.isdir(path)
    found = shutil.which(os.path.join(path, "bin", "python") if is_folder else path)
    if found is None:
        raise SetupError(
            f"There is no Python that can be run {'in' if is_folder else 'at'} {given}. Make the "
            "project's environment again, or name its interpreter: --python .venv/bin/python"
        )
    # Links stay: a virtual environment's `python` is one, and is known by where it lies.
    return os.path.abspath(found)


def describe(path: str) -> Interpreter:
    try:
        done = subprocess.run(
            [path, "-c", _DESCRIBE], stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        facts = json.loads(done.stdout.strip().rpartition(b"\n")[2])
    except (OSError, subprocess.CalledProcessError, ValueError):
        raise SetupError(
            f"{path} does not run as Python. Name the project's interpreter, "
            "as in --python .venv/bin/python"
        ) from None
    # Of two with one name, Python imports the first.
    facts["packages"] = {canonicalize_name(name): v for name, v in reversed(facts["packages"])}
    return Interpreter(path=path, **facts)


def _is_valid(version: str) -> bool:
    try:
        Version(version)
    except (InvalidVersion, TypeError):
        return False
    return True
