"""Notes when each token was last used, in a thread that no request waits for."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

from django.db import Error, connection, transaction
from django.db.models.functions import Now

from interlock.models import Token

logger = logging.getLogger(__name__)

_GAP = timedelta(minutes=1)
_writer = ThreadPoolExecutor(1, "token uses")
_lock = threading.Lock()
_due: set[UUID] = set()
# When this process last tried, so that a write which fails is not tried again by each request.
_tried_at: dict[UUID, float] = {}


def note(token: Token) -> None:
    if token.last_used_at and token.read_at - token.last_used_at < _GAP:
        return
    now = time.monotonic()
    with _lock:
        if token.pk in _tried_at and now - _tried_at[token.pk] < _GAP.total_seconds():
            return
        _tried_at[token.pk] = now
        if not _due:
            _writer.submit(_write)
        _due.add(token.pk)


def _write() -> None:
    with _lock:
        due = list(_due)
        _due.clear()
    try:
        with transaction.atomic():
            free = Token.objects.select_for_update(no_key=True, skip_locked=True).filter(pk__in=due)
            Token.objects.filter(pk__in=free.values("pk")).update(last_used_at=Now())
    except Error as error:
        logger.info("The last use of a token was not stored: %s", error)
    finally:
        connection.close()
