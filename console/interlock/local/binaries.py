"""Finds Postgres and Redis on this machine, or fetches conda-forge's builds."""

import fcntl
import glob
import re
import shutil
import subprocess
import sys
from pathlib import Path

from interlock.conf.environment.overlay import cache_dir
from interlock.protocol.errors import SetupError

# Django 5.2 needs 14. A new data folder gets the default only where the machine has none.
_OLDEST_POSTGRES = 14
_DEFAULT_POSTGRES = 17
_POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql@*/bin",
    "/usr/local/opt/postgresql@*/bin",
)


def postgres_folder(major: int | None, *, with_pgvector: bool = False) -> Path:
    """`major` is the version that made the data folder; no other can open it."""
    on_path = shutil.which("postgres")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += [Path(found) for pattern in _POSTGRES_FOLDERS for found in glob.glob(pattern)]
    usable = {
        version: folder
        for folder in reversed(folders)
        if (version := _major(folder)) >= _OLDEST_POSTGRES
        and major in (None, version)
        and (not with_pgvector or _has_pgvector(folder))
    }
    if usable:
        return usable[max(usable)]
    major = major or _DEFAULT_POSTGRES
    spec, name = f"postgresql {major}.*", f"postgresql-{major}"
    if with_pgvector:
        # In a folder of its own: a running Postgres may be using the other.
        return fetch(spec, f"{name}-pgvector", "INTERLOCK_DATABASE_URL", also="pgvector")
    return fetch(spec, name, "INTERLOCK_DATABASE_URL")


def redis_server() -> Path:
    if found := shutil.which("valkey-server") or shutil.which("redis-server"):
        return Path(found)
    return fetch("valkey-server", "valkey", "INTERLOCK_REDIS_URL") / "valkey-server"


def _major(folder: Path) -> int:
    try:
        said = subprocess.run([folder / "initdb", "--version"], capture_output=True, text=True)
    except OSError:
        return 0
    found = re.search(r"\(PostgreSQL\) (\d+)", said.stdout)
    return int(found[1]) if found else 0


def _has_pgvector(folder: Path) -> bool:
    try:
        said = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, text=True)
    except OSError:
        return False
    return Path(said.stdout.strip(), "extension", "vector.control").is_file()


def fetch(spec: str, name: str, alternative: str = "", *, also: str = "") -> Path:
    specs, cache = [spec, also] if also else [spec], cache_dir()
    spec = " and ".join(specs)
    prefix, complete = cache / name, cache / f"{name}.complete"
    otherwise = alternative and f", or set {alternative} to a server of your own"
    advice = f"Install it on this machine{otherwise}."
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with open(cache / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and prefix.exists()):
                print(f"Fetching {spec} from conda-forge into {prefix}", flush=True)
                shutil.rmtree(prefix, ignore_errors=True)
                # In a process of its own, so that `up` keeps none of the solver's memory.
                command = [sys.executable, "-Pm", "interlock.local.conda", *specs, str(prefix)]
                if subprocess.run(command).returncode:
                    raise SetupError(f"Could not fetch {spec} from conda-forge. {advice}")
                complete.touch()
    except OSError as error:
        raise SetupError(f"Cannot keep {spec} in {cache}: {error.strerror}. {advice}") from None
    return prefix / "bin"
