"""Which queued runs may start."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock.database import prepared
from interlock.database.sweeps import Sweep
from interlock.models import Run, Stop
from interlock.protocol.states import ACTIVE, RunStatus

# A delivery takes milliseconds, so a run that is still queued after this has been missed.
MISSED = timedelta(seconds=1)
# The runs that this worker could neither claim nor fail. They do not hold up those behind them.
unclaimable = Sweep[UUID]("Starting run")


def claimable() -> QuerySet[Run]:
    """Oldest first. A run waits for its thread's active run and for all queued before it."""
    ahead = Run.objects.filter(
        Q(status__in=ACTIVE) | Q(status=RunStatus.QUEUED, created_at__lt=OuterRef("created_at")),
        thread=OuterRef("thread"),
    )
    stopped = Stop.objects.filter(Q(agent="") | Q(agent=OuterRef("agent")))
    free = Run.objects.filter(~Exists(ahead), ~Exists(stopped), status=RunStatus.QUEUED)
    return free.order_by("created_at")


@prepared.query
def claimable_on(thread_id: UUID) -> QuerySet[Run, UUID]:
    return claimable().filter(thread=thread_id).values_list("pk", flat=True)


def due(older_than: timedelta) -> QuerySet[Run]:
    return claimable().filter(status_at__lte=Now() - older_than)


@prepared.query
def missed() -> QuerySet[Run, UUID]:
    return due(MISSED).values_list("pk", flat=True)[:1]


def holds_at_least(count: int) -> bool:
    statement = "SELECT 1 FROM interlock_run WHERE status = 'queued' OFFSET %s LIMIT 1"
    return bool(prepared.execute(statement, [count - 1]))


def run_ahead_of(run: Run) -> Run | None:
    earlier = Run.objects.filter(thread=run.thread_id, created_at__lt=run.created_at)
    return earlier.filter(status__in=[*ACTIVE, RunStatus.QUEUED]).order_by("created_at").first()
