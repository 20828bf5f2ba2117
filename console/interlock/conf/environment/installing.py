"""Makes a new environment for a project, from its lock file or its `dependencies`.

An image is built with this. On a developer's machine, the project's own tools do that job.
"""

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import uv

from interlock.conf import project
from interlock.conf.environment import interpreters, supported
from interlock.conf.project import dependencies
from interlock.protocol.errors import SetupError

# For a project that lists nothing, as the bundled agents do.
_PROVIDERS = ["langchain-anthropic", "langchain-openai"]
# A project may list this for `from interlock import effect`. The overlay gives it that, and a
# package of this name in an index could be anybody's.
_INTERLOCK = "interlock-console"
_POETRY = "poetry>=2.1,<3"


def install(config_path: Path, into: Path) -> None:
    if into.exists() and not (into.is_dir() and not any(into.iterdir())):
        raise SetupError(f"{into} exists already. Name a new folder for the environment.")
    try:
        _install(config_path, into)
    except BaseException:
        # Or the next try would be refused.
        shutil.rmtree(into, ignore_errors=True)
        raise


def _install(config_path: Path, into: Path) -> None:
    document = project.document_of(config_path)
    listed = dependencies.read(config_path, document)
    for folder in listed.missing_folders:
        print(
            f'Warning: "dependencies" names {folder}, which is not a folder, so it is left out. '
            "An image sees only what is inside the project's folder.",
            file=sys.stderr,
        )
    # An image's suffix, as in "3.11-bookworm", is not part of the version.
    python = str(document.get("python_version") or "").partition("-")[0]
    if locked := listed.folder_with("uv.lock"):
        _from_uv_lock(locked, into, python)
    else:
        _uv(config_path.parent, into, "venv", "--python", python or sys.executable, str(into))
        if locked := listed.folder_with("poetry.lock"):
            _from_poetry_lock(locked, into)
    # A lock knows nothing of the other packages and folders that `langgraph.json` names.
    others = dataclasses.replace(listed, folders=tuple(f for f in listed.folders if f != locked))
    needed = [*others.packages, *others.requirements(editable=False)]
    if not locked:
        needed = ["langgraph", *(needed or _PROVIDERS)]
    if needed:
        _add(config_path.parent, into, needed)


def _from_uv_lock(folder: Path, into: Path, python: str) -> None:
    options = ["--frozen", "--no-dev", "--no-editable", "--no-install-package", _INTERLOCK]
    if python:
        options += ["--python", python]
    _uv(folder, into, "sync", *options)


def _from_poetry_lock(folder: Path, into: Path) -> None:
    """uv does not read that lock, so it fetches Poetry, which installs into VIRTUAL_ENV."""
    poetry = ["tool", "run", "--python", sys.executable, _POETRY, "install", "--no-interaction"]
    _uv(folder, into, *poetry, "--only", "main", "--no-root", "--compile")
    try:
        _uv(folder, into, *poetry, "--only-root")
    except SetupError:
        print("The project is no package. Its code is imported from its folder.", file=sys.stderr)


def _add(folder: Path, into: Path, needed: list[str]) -> None:
    """In supported versions, and without changing those that a lock has chosen."""
    installed = interpreters.describe(str(into / "bin" / "python")).installable
    limits = [name + wanted for name, wanted in supported.LIBRARIES.items()]
    limits += [f"{name}=={version}" for name, version in installed.items()]
    with tempfile.TemporaryDirectory() as scratch:
        constraints, excludes = Path(scratch, "constraints.txt"), Path(scratch, "excludes.txt")
        constraints.write_text("\n".join(limits))
        excludes.write_text(_INTERLOCK)
        options = ["--constraint", str(constraints), "--excludes", str(excludes)]
        _uv(folder, into, "pip", "install", "--python", str(into), *options, *needed)


def _uv(folder: Path, into: Path, *words: str) -> None:
    variables = {
        "UV_COMPILE_BYTECODE": "1",
        "UV_PROJECT_ENVIRONMENT": str(into),
        "VIRTUAL_ENV": str(into),
        # Poetry would prefer an environment that it has on record for the project.
        "POETRY_VIRTUALENVS_PATH": str(into / "none"),
    }
    if subprocess.run(
        [uv.find_uv_bin(), *words], cwd=folder, env=os.environ | variables
    ).returncode:
        raise SetupError("Could not install the project's dependencies. The reason is above.")
