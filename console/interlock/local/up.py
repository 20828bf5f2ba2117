"""Starts every part, restarts one that dies, and stops them all on INT or TERM."""

import fcntl
import functools
import http.client
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from interlock.conf import environment, oidc, project, redis_address, variables
from interlock.conf.environment import interpreters
from interlock.local import checks, parts, services
from interlock.local.parts import Part
from interlock.local.reload import Watcher
from interlock.protocol.control import RETIRE
from interlock.protocol.errors import SetupError

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# The parts of a killed `up` stop as they would on TERM, which takes less than this.
_LEFTOVER_SECONDS = 15
_RESTART_SECONDS = 1


def up(
    config_path: Path, host: str, port: int, *, python: str | None = None, reload: bool = False
) -> None:
    found = project.read(config_path)
    has_index = found.index is not None
    project.policy_of(config_path)
    variables.database_options()
    redis_address.options()
    variables.statement_seconds()
    oidc.provider()
    drain_seconds = variables.worker_limits().drain_seconds
    os.environ["INTERLOCK_DATA_DIR"] = str(variables.make_data_dir())
    lock = _lock_data_dir()
    checks.port_is_free(host, port)
    variables.make_secret_key()
    python = interpreters.of_project(config_path, python)
    agents_python = environment.prepare(config_path, python).python

    stores: list[Part] = []
    apps: list[Part] = []
    # Workers that a reload has replaced, and whose tools may still be running.
    retired: list[Part] = []
    unseen = ""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _begin_shutdown)
    try:
        _start_stores(stores, lock, has_index)
        unseen = _migrate(lock)
        apps.append(_command("web server", lock, "web", "--host", host, "--port", str(port)))
        watcher = Watcher(config_path) if reload else None
        words = ["worker", "--of-up", "--config", str(config_path)]
        if python:
            words += ["--python", python]
        if watcher:
            words += ["--imports-listing", str(watcher.listing)]
        apps.append(worker := _command("worker", lock, *words))
        for part in apps:
            part.start()
        local = _EVERYWHERE.get(host, host)
        while not _is_ready(local, port):
            if failed := next((part for part in apps if (part.exit_code or 0) > 0), None):
                raise failed.failure()
            _watch(stores + apps)
        _announce(local, port, found, agents_python, unseen)
        unseen = ""
        while True:
            if watcher and (edited := watcher.changed()):
                print(f"Reloading: {edited} has changed.", flush=True)
                retired = [part for part in retired if part.exit_code is None]
                retired.append(worker.hand_over(RETIRE))
                watcher.begin()
                worker.start()
            # A worker that refuses an edited project would refuse it again until the next edit.
            refuses = watcher is not None and worker.exit_code == 1
            _watch([part for part in stores + apps if not (part is worker and refuses)])
    except KeyboardInterrupt:
        print("Stopping.", flush=True)
    finally:
        variables.address_file().unlink(missing_ok=True)
        if unseen:
            # The password is stored only as a hash, so this is the last chance to show it.
            print(unseen, flush=True)
        parts.stop(apps + retired, drain_seconds + 3)
        parts.stop(stores, 4)


def _begin_shutdown(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _lock_data_dir() -> int:
    """Returns the lock that the parts inherit. The other one is `up`'s alone."""
    folder = variables.data_dir()
    if _try_lock(folder / "up.lock", seconds=1) is None:
        raise SetupError(
            f"Another `interlock up` is using {folder}. Stop it, or choose another --data-dir."
        )
    lock = _try_lock(folder / "parts.lock", _LEFTOVER_SECONDS)
    if lock is None:
        raise SetupError(
            f"Parts of an earlier `interlock up` still hold {folder / 'parts.lock'}. "
            "End them (`lsof` on that file lists them) and start again."
        )
    return lock


def _try_lock(path: Path, seconds: float) -> int | None:
    try:
        lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise SetupError(f"Cannot open {path}: {error.strerror}. Run as its owner.") from None
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return lock
    os.close(lock)
    return None


def _start_stores(stores: list[Part], lock: int, has_index: bool) -> None:
    if variables.text("DATABASE_URL"):
        checks.database_answers()
    if variables.text("REDIS_URL"):
        checks.redis_answers()
    postgres = functools.partial(services.postgres, wants_pgvector=has_index)
    for variable, make, is_ready in (
        ("DATABASE_URL", postgres, services.postgres_is_ready),
        ("REDIS_URL", services.redis, services.redis_is_ready),
    ):
        if not variables.text(variable):
            stores.append(part := make(lock))
            part.start()
            part.wait_until(is_ready)


def _migrate(lock: int) -> str:
    """Returns the first sign-in, if one was made."""
    part = _command("migration", lock, "migrate", "--first-admin")
    process = part.start(stdout=subprocess.PIPE)
    said, _ = process.communicate()
    if process.returncode:
        raise part.failure()
    return said.decode().rstrip()


def _command(name: str, lock: int, *words: str) -> Part:
    return Part(name, [sys.executable, "-Pm", "interlock", *words], lock)


def _watch(watched: list[Part]) -> None:
    dead = [part for part in watched if part.exit_code is not None]
    time.sleep(_RESTART_SECONDS if dead else 0.1)
    for part in dead:
        # Either may fail on a full disk. The part is then tried again, until there is room.
        with suppress(OSError):
            print(f"Restarting: {part.name} ended with status {part.exit_code}.", flush=True)
        with suppress(OSError):
            part.start()


def _is_ready(host: str, port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(host, port, timeout=10)) as web:
            web.request("GET", "/readyz")
            return web.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def _announce(host: str, port: int, found: project.Project, python: str, sign_in: str) -> None:
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    variables.address_file().write_text(address)
    lines = [
        f"Interlock is running at {address}",
        "",
        *(sign_in or "Forgot a password? interlock user set NAME --new-password").splitlines(),
        "",
        f"Agents: {found.path}" if found.graphs else f"Policy: {project.policy_path(found.path)}",
        f"Python: {python}",
        f"Data:   {variables.data_dir()}",
        "Press Ctrl-C to stop.",
    ]
    print("", *(f"  {line}".rstrip() for line in lines), "", sep="\n", flush=True)
