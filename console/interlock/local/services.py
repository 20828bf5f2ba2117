"""The private Postgres and Redis. Both listen only on sockets in a folder of mode 700."""

import os
import pwd
import shutil
import signal
import socket
import stat
from contextlib import suppress
from pathlib import Path

import psycopg

from interlock.conf import variables
from interlock.database import connections
from interlock.local import binaries
from interlock.local.parts import Part
from interlock.protocol.errors import SetupError
from interlock.system import linux


def closed_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise SetupError(f"{path} is not a folder of yours. Run as its owner, or remove it.")
    path.chmod(0o700)
    return path


def postgres(lock: int, *, wants_pgvector: bool = False) -> Part:
    cluster = closed_folder(variables.data_dir() / "postgres") / "data"
    version = cluster / "PG_VERSION"
    major = int(version.read_text()) if version.exists() else None
    folder = _postgres_folder(major, cluster.with_name("pgvector"), wants_pgvector)
    user = _postgres_user(cluster)
    log = closed_folder(variables.data_dir() / "logs") / "postgres.log"
    if not version.exists():
        # Made aside and then renamed, so that a kill never leaves half a cluster in place.
        draft = _fresh_folder(cluster.with_name("draft"), user)
        locale = "C.UTF-8" if linux.AVAILABLE else "en_US.UTF-8"
        options = ["-U", "interlock", "-E", "UTF8", f"--locale={locale}", "--auth-local=trust"]
        command = [str(folder / "initdb"), "-D", str(draft), *options, "--auth-host=reject"]
        initdb = Part("Postgres", command, lock, log=log, user=user)
        if initdb.start().wait():
            raise initdb.failure()
        draft.rename(cluster)
    # No earlier Postgres holds the lock, so these are left from a kill. Postgres would believe
    # them if their process id has been reused.
    (cluster / "postmaster.pid").unlink(missing_ok=True)
    sockets = _fresh_folder(closed_folder(variables.socket_dir()) / "postgres", user)
    command = [str(folder / "postgres"), "-D", str(cluster), "-k", str(sockets), "-h", ""]
    return Part("Postgres", [*command, "-p", "5432"], lock, signal.SIGINT, log, user)


def _postgres_folder(major: int | None, mark: Path, wants_pgvector: bool) -> Path:
    """A data folder that has had pgvector keeps it, since no dump of it works without."""
    if wants_pgvector or mark.exists():
        try:
            folder = binaries.postgres_folder(major, with_pgvector=True)
        except SetupError as error:
            print(f"Going on without pgvector. {error}", flush=True)
        else:
            mark.touch()
            return folder
    return binaries.postgres_folder(major)


def postgres_is_ready() -> bool:
    """Also creates the database, the first time."""
    try:
        with connections.connect(variables.private_database_url("postgres")) as server:
            if not server.execute("SELECT FROM pg_database WHERE datname = 'interlock'").rowcount:
                server.execute("CREATE DATABASE interlock")
    except psycopg.OperationalError:
        return False
    return True


def redis(lock: int) -> Part:
    sockets = closed_folder(variables.socket_dir())
    listen = ["--port", "0", "--unixsocket", str(sockets / "redis.sock"), "--unixsocketperm", "700"]
    # Redis only wakes things, so it has nothing to save.
    command = [str(binaries.redis_server()), *listen, "--save", "", "--dir", str(sockets)]
    return Part(
        "Redis", command, lock, log=closed_folder(variables.data_dir() / "logs") / "redis.log"
    )


def redis_is_ready() -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(variables.socket_dir() / "redis.sock")) == 0


def _postgres_user(cluster: Path) -> tuple[int, int]:
    """Postgres refuses to run as root."""
    if os.geteuid() != 0:
        return -1, -1
    if not linux.AVAILABLE:
        raise SetupError("Postgres refuses to run as root. Run Interlock as an ordinary user.")
    if cluster.exists() and (found := cluster.stat()).st_uid != 0:
        return found.st_uid, found.st_gid
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            return entry.pw_uid, entry.pw_gid
    raise SetupError("Postgres refuses to run as root. Add a user called postgres or nobody.")


def _fresh_folder(path: Path, user: tuple[int, int]) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(mode=0o700)
    os.chown(path, *user)
    return path
