"""Whether the disks that Interlock writes to have room."""

import errno
import math
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psycopg
from django.db import Error, connection

from interlock.conf import variables

# Postgres stops if it cannot begin the next file of its log, which has 16 MB.
_LEAST_FOR_POSTGRES = 20 * 2**20
_LEAST_FOR_THE_SEAL = 2**20
_REMEMBERED_SECONDS = 1
# No query tells a server's free space. This one spills 256 kB to a temporary file, which needs no
# privilege and leaves nothing behind. A row might still fit into a page that has been written.
_SPILL = """
    SET LOCAL work_mem = '64kB';
    SELECT count(*) FROM unnest(array_fill(repeat('x', 8192), ARRAY[32]))
"""

_last_look = (-math.inf, False)


def is_full(*, ask_postgres: bool = True) -> bool:
    global _last_look
    looked_at, was_full = _last_look
    if time.monotonic() - looked_at < _REMEMBERED_SECONDS:
        return was_full
    found = _postgres_folder_is_full() or _audit_folder_is_full()
    found = found or (ask_postgres and _postgres_has_no_room())
    _last_look = time.monotonic(), found
    return found


def explains(error: BaseException) -> bool:
    """Whether a full disk is the cause of this error. It asks nothing of Postgres."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return isinstance(error.__cause__, psycopg.errors.DiskFull) or _postgres_folder_is_full()


def _postgres_folder_is_full() -> bool:
    is_private = not variables.text("DATABASE_URL")
    return is_private and _has_less(variables.data_dir() / "postgres", _LEAST_FOR_POSTGRES)


def _audit_folder_is_full() -> bool:
    folder = Path(variables.text("AUDIT_DIR") or variables.data_dir() / "audit")
    return _has_less(folder, _LEAST_FOR_THE_SEAL)


def _has_less(folder: Path, least: int) -> bool:
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        # Some network file systems report no size at all.
        return usage.total > 0 and usage.free < least
    return False


def _postgres_has_no_room() -> bool:
    try:
        # On the driver's connection, whose failure leaves a transaction of Django's whole.
        with connection.cursor() as cursor, cursor.connection.transaction(force_rollback=True):
            cursor.connection.execute(_SPILL)
    except (Error, psycopg.Error) as error:
        return isinstance(error, psycopg.errors.DiskFull)
    return False
