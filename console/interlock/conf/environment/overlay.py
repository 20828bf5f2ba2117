"""A cached folder with what Interlock needs beside a project's packages, and that it lacks.

uv picks versions that fit those of the project, whose environment is only read.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from interlock.conf.environment import enter, supported
from interlock.conf.environment.interpreters import Interpreter
from interlock.protocol import values
from interlock.protocol.errors import SetupError

# The bundled agents are there too, for an image that has no project.
_OURS = ("interlock", "interlock_agents")
_NEEDED = [
    *(name + wanted for name, wanted in (supported.LIBRARIES | supported.OTHERS).items()),
    "psycopg[binary]",
]


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "interlock"


def folder_for(found: Interpreter) -> Path:
    key = values.digest([list(map(str, _our_folders())), _NEEDED, found.build, found.packages])[:16]
    folder = cache_dir() / "overlays" / key
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                # Made aside and then renamed, so that a kill never leaves half of it in place.
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                _fill(draft, found)
                draft.rename(folder)
    except OSError as error:
        raise SetupError(
            f"Cannot write to {folder.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    return folder


def _fill(folder: Path, found: Interpreter) -> None:
    print(f"Fetching what Interlock needs beside {found.prefix}, once.", file=sys.stderr)
    (folder / enter.FIRST).mkdir(parents=True)
    for ours in _our_folders():
        (folder / enter.FIRST / ours.name).symlink_to(ours)
    (folder / "needed.txt").write_text("\n".join(_NEEDED))
    (folder / "project.txt").write_text(_pins(found.packages))
    # uv keeps the versions in an existing output file wherever they fit. The console's own are
    # those that it was tested with.
    chosen = folder / "chosen.txt"
    chosen.write_text(_pins({each.name: each.version for each in metadata.distributions()}))
    plain = ["--quiet", "--no-header", "--no-annotate"]
    _uv(folder, found, "compile", "needed.txt", "-c", "project.txt", "-o", chosen.name, *plain)
    missing = [
        pin
        for pin in chosen.read_text().splitlines()
        if canonicalize_name(Requirement(pin).name) not in found.packages
    ]
    if missing:
        _uv(folder, found, "install", "--no-deps", "--compile", "--target", enter.LAST, *missing)


def _our_folders() -> list[Path]:
    return [Path(str(resources.files(package))).resolve() for package in _OURS]


def _pins(packages: dict[str, str]) -> str:
    return "".join(f"{name}=={version}\n" for name, version in packages.items())


def _uv(folder: Path, found: Interpreter, *words: str) -> None:
    command = [uv.find_uv_bin(), "pip", *words, "--python", found.path]
    if subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        raise SetupError(
            f"Could not fetch libraries that fit the environment of {found.path}. The reason is "
            "above. If this machine uses a package index of its own, set UV_DEFAULT_INDEX."
        )
