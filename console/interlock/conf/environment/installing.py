"""Makes a new environment for a project, from its lock file or its `dependencies`.

An image is built with this. On a developer's machine, the project's own tools do that job.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import uv

from interlock.conf.environment import supported
from interlock.conf.project import dependencies, files
from interlock.protocol import values
from interlock.protocol.errors import SetupError

# For a project that lists nothing, as the bundled agents do.
_PROVIDERS = ["langchain-anthropic", "langchain-openai"]


def install(config_path: Path, into: Path) -> None:
    if into.exists() and not (into.is_dir() and not any(into.iterdir())):
        raise SetupError(f"{into} exists already. Name a new folder for the environment.")
    document = values.parse(files.text(config_path) or "")
    listed = dependencies.read(config_path, document)
    # An image's suffix, as in "3.11-bookworm", is not part of the version.
    python = str(document.get("python_version") or "").partition("-")[0]
    wanted = ["--python", python] if python else []
    if locked := _folder_with("uv.lock", listed):
        _uv(locked, into, "sync", "--frozen", "--no-dev", "--no-editable", *wanted)
        # The lock knows nothing of what only `langgraph.json` names.
        if listed.packages:
            _uv(locked, into, "pip", "install", "--python", str(into), *listed.packages)
        return
    _uv(config_path.parent, into, "venv", *(wanted or ["--python", sys.executable]), str(into))
    needed = [*listed.packages, *listed.requirements(editable=False)] or _PROVIDERS
    with tempfile.NamedTemporaryFile("w") as limits:
        limits.write("\n".join(_limits(listed)))
        limits.flush()
        words = ["--python", str(into), "--constraint", limits.name, "langgraph", *needed]
        _uv(config_path.parent, into, "pip", "install", *words)


def _folder_with(name: str, listed: dependencies.Dependencies) -> Path | None:
    return next((folder for folder in listed.folders if (folder / name).is_file()), None)


def _limits(listed: dependencies.Dependencies) -> list[str]:
    """The supported ranges, and the versions in a `poetry.lock`, which uv does not read."""
    limits = [name + wanted for name, wanted in supported.LIBRARIES.items()]
    if folder := _folder_with("poetry.lock", listed):
        try:
            locked = tomllib.loads(files.text(folder / "poetry.lock") or "").get("package", [])
        except tomllib.TOMLDecodeError as error:
            raise SetupError(f"{folder / 'poetry.lock'}: {error}. Run `poetry lock`.") from None
        # One that is there twice has a version for each platform, which is left to uv.
        counts = Counter(each["name"] for each in locked)
        limits += [f"{p['name']}=={p['version']}" for p in locked if counts[p["name"]] == 1]
    return limits


def _uv(folder: Path, into: Path, *words: str) -> None:
    variables = os.environ | {"UV_PROJECT_ENVIRONMENT": str(into), "UV_COMPILE_BYTECODE": "1"}
    if subprocess.run([uv.find_uv_bin(), *words], cwd=folder, env=variables).returncode:
        raise SetupError("Could not install the project's dependencies. The reason is above.")
