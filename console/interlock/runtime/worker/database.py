"""How a worker's threads use the database: briefly, and through an outage."""

import logging
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import psycopg
from django.db import Error, InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_RETRY_SECONDS = 0.5
# More at once would only wait for the interpreter's lock while holding the audit chain's.
_turns = threading.Semaphore(3)


def through_outages(
    action: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Repeats an action until Postgres answers. It must be safe to repeat after a commit."""
    while True:
        try:
            return action(*args, **kwargs)
        except Error as error:
            if not _is_outage(error):
                raise
            logger.warning("Waiting for Postgres: %s", str(error).partition("\n")[0])
        finally:
            # Back to the pool: a running attempt keeps no connection.
            connection.close()
        time.sleep(_RETRY_SECONDS)


def in_turn(
    action: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """For attempts. The heartbeat takes no turn, so leases and cancels never wait behind them."""
    with _turns:
        return through_outages(action, *args, **kwargs)


def _is_outage(error: Error) -> bool:
    cause = error.__cause__
    if isinstance(cause, psycopg.errors.IdleInTransactionSessionTimeout):
        return True
    # Class 54, "program limit exceeded", is about the data and would fail for ever.
    about_data = isinstance(cause, psycopg.Error) and (cause.sqlstate or "").startswith("54")
    return isinstance(error, OperationalError | InterfaceError) and not about_data
