"""Cancels many runs at once, and then works through them in the background.

One statement notes the cancel of them all. From its commit on, whoever locks one of those runs
first carries its cancel out (`transitions.py`). So none of them starts, calls a tool or succeeds,
however long the background takes to reach it, and whichever process dies meanwhile.
"""

import logging
import threading
import time
from collections.abc import Collection, Iterable
from uuid import UUID

from django.db import Error, connection, transaction
from django.db.models import Case, QuerySet, When

from interlock import live
from interlock.database import failures, lanes, prepared
from interlock.database.sweeps import Sweep
from interlock.models import Run
from interlock.models.workers import PendingCancel
from interlock.protocol import origins, values
from interlock.protocol.errors import NotFound
from interlock.protocol.states import RunStatus
from interlock.runs.transitions import lock_run

logger = logging.getLogger(__name__)

# So many are carried out before the request is answered. They take about 0.1 s.
AT_ONCE = 10
# A worker's sweep has other chores, and pages show the progress after each batch.
_BATCH = 50
# A run that stays locked for longer is passed over, and tried again with the next batch.
_LOCK_WAIT = "500ms"
_RETRY_SECONDS = 1
_BACKGROUND = lanes.Lane("pending-cancels", connections=1)

_sweep: Sweep[UUID] = Sweep("Cancelling run")
_in_background = threading.Lock()


def note(run_ids: Collection[UUID], *, actor: str, reason: str) -> None:
    """Each run's audit entries will name the current way in, as if it were cancelled now."""
    origin = origins.current()
    prepared.execute(
        "INSERT INTO interlock_pendingcancel (run_id, actor, reason, via, token_id) "
        "SELECT unnest(%s::uuid[]), %s::text, %s::text, %s::text, %s::uuid ON CONFLICT DO NOTHING",
        # In order, so that two selections which overlap cannot deadlock.
        [
            sorted(run_ids),
            actor,
            values.storable(reason),
            origin.get("via", ""),
            origin.get("token_id"),
        ],
    )


def begin(run_ids: Collection[UUID]) -> None:
    """Carries out the first few of these, and leaves the rest to a thread of this process."""
    due = list(_due().filter(run_id__in=run_ids)[: AT_ONCE + 1])
    # It stops at the first run that is locked, so that the request waits only once.
    if not all(map(_carry_out, due[:AT_ONCE])) or len(due) > AT_ONCE:
        transaction.on_commit(go_on_in_background)


def carry_out_batch() -> None:
    """Workers do this too, so the cancels go on if the web process dies."""
    due: Iterable[UUID] = _due()[:_BATCH]
    if sum(map(_carry_out, due)):
        live.everything_changed()


def go_on_in_background() -> None:
    threading.Thread(target=_until_none_is_left, name="pending-cancels", daemon=True).start()


def _until_none_is_left() -> None:
    with _in_background, lanes.within(_BACKGROUND):
        while True:
            try:
                if not (before := PendingCancel.objects.count()):
                    return
                carry_out_batch()
                is_stuck = PendingCancel.objects.count() == before
            except Error as error:
                logger.warning("Cancels wait for Postgres: %s", failures.summary(error))
                is_stuck = True
            finally:
                connection.close()
            if is_stuck:
                time.sleep(_RETRY_SECONDS)


def _due() -> QuerySet[PendingCancel, UUID]:
    """Running ones first: they are what does harm."""
    running = Run.objects.filter(status=RunStatus.RUNNING).values("pk")
    due = PendingCancel.objects.exclude(run_id__in=_sweep.resting())
    first = Case(When(run_id__in=running, then=0), default=1)
    return due.order_by(first, "run_id").values_list("run_id", flat=True)


def _carry_out(run_id: UUID) -> bool:
    """False if the run is locked, or its cancel has raised."""
    with _sweep.row(run_id):
        try:
            with transaction.atomic():
                prepared.later("SELECT set_config('lock_timeout', %s, true)", [_LOCK_WAIT])
                lock_run(run_id)
        except NotFound:
            PendingCancel.objects.filter(run_id=run_id).delete()
        except Error as error:
            if not failures.is_contention(error):
                raise
            return False
        return True
    return False
