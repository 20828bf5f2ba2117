"""A cached folder with what Interlock needs beside a project's packages, and that it lacks.

uv picks versions that fit those of the project, whose environment is only read.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import resources
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from interlock.conf.environment import enter, interpreters, supported
from interlock.conf.environment.interpreters import Interpreter
from interlock.protocol import values
from interlock.protocol.errors import SetupError

# The bundled agents are there too, for an image that has no project.
_OURS = ("interlock", "interlock_agents")


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "interlock"


def folder_for(found: Interpreter) -> Path:
    ours = list(map(str, _our_folders()))
    key = values.digest([ours, _needed(found), found.build, found.packages])[:16]
    folder = cache_dir() / "overlays" / key
    if folder.is_dir():
        return folder
    print(f"Fetching what Interlock needs beside {found.prefix}, once.", file=sys.stderr)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                _make(folder, found)
    except OSError as error:
        raise SetupError(
            f"Cannot write to {folder.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    return folder


def _needed(found: Interpreter) -> list[str]:
    """What the runtime imports, and the project lacks."""
    ranges = supported.LIBRARIES | supported.OTHERS
    needed = [name + wanted for name, wanted in ranges.items() if name not in found.packages]
    # psycopg's compiled half, which must have the very same version.
    if "psycopg" not in found.packages:
        needed.append("psycopg[binary]")
    elif not {"psycopg-binary", "psycopg-c"} & found.packages.keys():
        needed.append(f"psycopg-binary=={found.packages['psycopg']}")
    return needed


def _make(folder: Path, found: Interpreter) -> None:
    """Made aside and then renamed, so that a kill never leaves half of it in place."""
    for left in folder.parent.glob(f"{folder.name}.draft*"):
        shutil.rmtree(left, ignore_errors=True)
    # A name of its own, since the uv of a command that was killed may still be writing.
    draft = folder.with_suffix(f".draft-{os.getpid()}")
    try:
        (draft / enter.FIRST).mkdir(parents=True)
        for ours in _our_folders():
            (draft / enter.FIRST / ours.name).symlink_to(ours)
        if missing := _choose_versions(draft, found):
            options = ["--no-deps", "--compile", "--target", enter.LAST]
            _uv(draft, found, "install", *options, *missing)
        _try_imports(draft, found)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _choose_versions(folder: Path, found: Interpreter) -> list[str]:
    """A pin for each needed package, and for those of its dependencies that the project lacks."""
    if not (needed := _needed(found)):
        return []
    (folder / "needed.txt").write_text("\n".join(needed))
    (folder / "installed").mkdir()
    installed = [
        f"{name} @ {_empty_wheel(folder / 'installed', name, version).as_uri()}"
        for name, version in found.installable.items()
    ]
    (folder / "project.txt").write_text("\n".join(installed))
    # uv keeps the versions in an existing output file wherever they fit, so it prefers the
    # console's own.
    chosen = folder / "chosen.txt"
    console = interpreters.describe(sys.executable).installable
    chosen.write_text("\n".join(f"{name}=={version}" for name, version in console.items()))
    plain = ["--quiet", "--no-header", "--no-annotate"]
    _uv(folder, found, "compile", "needed.txt", "-c", "project.txt", "-o", chosen.name, *plain)
    pins = chosen.read_text().splitlines()
    return [pin for pin in pins if canonicalize_name(Requirement(pin).name) not in found.packages]


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    """Shows uv an installed package as only a name and a version, with no dependencies.

    Given a plain pin, uv would look it up in the index, which lacks a private build. It would also
    refuse a project whose packages disagree with one another, as they do after an override.
    """
    stem = f"{name.replace('-', '_')}-{Version(version)}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{stem}.dist-info/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        )
    return path


def _try_imports(folder: Path, found: Interpreter) -> None:
    """Supported versions may still not fit each other, as LangGraph 1.1.0 and prebuilt 1.0.13."""
    script = "import sys; sys.path.append(sys.argv[1]); import langchain.agents, psycopg"
    command = [found.path, "-Pc", script, str(folder / enter.LAST)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        present = [name for name in supported.LIBRARIES if name in found.packages]
        versions = ", ".join(f"{name} {found.packages[name]}" for name in present)
        raise SetupError(
            f"The libraries of {found.path} do not work together: {cause}\nIt has {versions}. "
            "Upgrade them in the project, or go back to versions that were released together."
        )


def _our_folders() -> list[Path]:
    return [Path(str(resources.files(package))).resolve() for package in _OURS]


def _uv(folder: Path, found: Interpreter, *words: str) -> None:
    command = [uv.find_uv_bin(), "pip", *words, "--python", found.path]
    if subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        raise SetupError(
            f"Could not fetch libraries that fit the environment of {found.path}. The reason is "
            "above. If this machine uses a package index of its own, set UV_DEFAULT_INDEX. "
            f"Or add these to the project: {shlex.join(_needed(found))}"
        )
