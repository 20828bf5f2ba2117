"""Reports that are overdue, approvals that lapse, and runs that have gone idle.

Any worker may see to them: the times are in the rows, by Postgres's clock.
"""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock.database.sweeps import Sweep
from interlock.governance.outside import closing, finding, reporting
from interlock.models import OutsideCall, Run
from interlock.protocol.decisions import APPROVALS
from interlock.protocol.outside import Outcome
from interlock.protocol.states import EffectStatus, RunStatus
from interlock.runs import outside_runs
from interlock.runs.transitions import lock_run

IDLE = timedelta(hours=1)

_UNREPORTED = Outcome(status=EffectStatus.UNKNOWN, error="No outcome was reported in time.")
_UNCOLLECTED = Q(
    collect_within__isnull=False,
    review__decision_type__in=APPROVALS,
)

_calls = Sweep[UUID]("Ending call")
_runs = Sweep[UUID]("Ending idle run")


def enforce() -> None:
    overdue = OutsideCall.objects.filter(report_by__lte=Now())
    lapsed = OutsideCall.objects.filter(
        _UNCOLLECTED, review__closed_at__lte=Now() - F("collect_within")
    )
    for due in overdue, lapsed:
        for call_id in due.exclude(pk__in=_calls.resting()).values_list("pk", flat=True):
            with _calls.row(call_id):
                _end_call(call_id)
    for run_id in _idle().exclude(pk__in=_runs.resting()).values_list("pk", flat=True):
        with _runs.row(run_id), transaction.atomic():
            run = lock_run(run_id)
            # A call may have come while this waited for the lock.
            if _idle().filter(pk=run_id).exists():
                outside_runs.end_idle(run)


@transaction.atomic
def _end_call(call_id: UUID) -> None:
    call = finding.lock(call_id)
    if call.effect and call.report_by and call.report_by <= call.run.locked_at:
        reporting.conclude(call, call.effect, _UNREPORTED)
    closing.lapse_if_due(call)


def _idle() -> QuerySet[Run]:
    calls = OutsideCall.objects.filter(run=OuterRef("pk"))
    return Run.objects.filter(
        ~Exists(calls.filter(report_by__isnull=False)),
        ~Exists(calls.filter(_UNCOLLECTED)),
        Q(step_at=None) | Q(step_at__lte=Now() - IDLE),
        is_outside=True,
        status=RunStatus.RUNNING,
        status_at__lte=Now() - IDLE,
    )
