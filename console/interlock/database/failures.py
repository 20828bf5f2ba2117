"""Tells an outage of Postgres from a statement that has failed for a reason of its own."""

import psycopg
from django.db import InterfaceError, OperationalError

# Class 08 is about the connection. The others: Postgres is stopping, has crashed, is starting, has
# closed an idle session, has no connection to spare, or has become a standby.
_OUTAGES = ("08", "57P01", "57P02", "57P03", "57P05", "53300", "25006")
# A deadlock, a conflict between snapshots, and a lock that was not had in time.
_CONTENTION = ("40P01", "40001", "55P03")
# A statement's timeout, a transaction's, and the one for idling inside a transaction.
_TIMEOUTS = ("57014", "25P04", "25P03")
# Disk or memory.
_NO_ROOM = ("53000", "53100", "53200")
_WITHOUT_A_CODE = (
    OperationalError,
    InterfaceError,
    psycopg.OperationalError,
    psycopg.InterfaceError,
)


def is_outage(error: BaseException) -> bool:
    """Whether the connection was lost, or none could be had."""
    code = _code(error)
    return code.startswith(_OUTAGES) if code else isinstance(error, _WITHOUT_A_CODE)


def is_contention(error: BaseException) -> bool:
    return _code(error) in _CONTENTION


def is_timeout(error: BaseException) -> bool:
    return _code(error) in _TIMEOUTS


def is_out_of_room(error: BaseException) -> bool:
    return _code(error) in _NO_ROOM


def summary(error: BaseException) -> str:
    """The first line. Postgres's later ones may quote the row."""
    return str(error).partition("\n")[0] or type(error).__name__


def _code(error: BaseException) -> str:
    """The SQLSTATE. Django's errors have the driver's as their cause."""
    found = error if isinstance(error, psycopg.Error) else error.__cause__
    return (found.sqlstate or "") if isinstance(found, psycopg.Error) else ""
