"""Ends a worker's part in a gateway request: with a reply, with an outcome, or by being lost."""

import dataclasses
import logging
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from interlock.database import prepared
from interlock.database.sweeps import Sweep
from interlock.governance.calls import call_history
from interlock.governance.gateway import requests
from interlock.governance.outside import reporting
from interlock.models import GatewayRequest, Person, Run
from interlock.protocol import gateway
from interlock.protocol.errors import Conflict
from interlock.protocol.gateway import Reply, Stage
from interlock.protocol.outside import Outcome
from interlock.protocol.states import EffectStatus

logger = logging.getLogger(__name__)

_RELEASE = "UPDATE interlock_gatewayrequest SET held_until = NULL, tries = NULL WHERE id = %s"
# A read that needed no approval is made afresh for a later request. The old result may be stale.
_CLOSE_READ = """
    UPDATE interlock_outsidecall AS call SET is_open = false FROM interlock_effect AS effect
    WHERE call.id = %s AND call.review_id IS NULL AND effect.id = call.effect_id
        AND effect.kind = 'read_only' AND effect.status <> 'started'
"""
_LOST = "The worker that had this call was lost."
_sweep = Sweep[UUID]("Recovering gateway request")


@prepared.query
def _service(name: str) -> QuerySet[Person]:
    return Person.objects.filter(username=name)


@transaction.atomic
def reply(request_id: UUID, said: Reply) -> None:
    prepared.later(_RELEASE, [request_id])
    requests.put_reply(request_id, said)


@transaction.atomic
def report(request_id: UUID, service: str, call_id: UUID, outcome: Outcome) -> None:
    """If the request was given up as lost meanwhile, this still settles the call."""
    prepared.later("SELECT FROM interlock_gatewayrequest WHERE id = %s FOR UPDATE", [request_id])
    try:
        status = reporting.report(_service(service)[0], call_id, outcome)
    except Conflict as conflict:
        logger.warning("The outcome of call %s was not recorded. %s", call_id, conflict)
        status = EffectStatus.UNKNOWN
    prepared.later(_CLOSE_READ, [call_id])
    reply(request_id, _told(outcome, status))


def conclude(request: GatewayRequest, outcome: Outcome) -> None:
    """For a locked request whose call is in flight."""
    assert request.call_id
    service = Run.objects.values_list("agent", flat=True).get(outside_calls=request.call_id)
    report(request.pk, service, request.call_id, dataclasses.replace(outcome, tries=request.tries))


def _told(outcome: Outcome, status: EffectStatus) -> Reply:
    if status == EffectStatus.UNKNOWN and isinstance(outcome.result, dict):
        content = [*outcome.result["content"], gateway.text_block(call_history.UNKNOWN)]
        return Reply(Stage.SAID, outcome.result | {"content": content, "isError": True})
    if status == EffectStatus.UNKNOWN:
        return Reply(Stage.SAID, gateway.error(f"{outcome.error} {call_history.UNKNOWN}".strip()))
    if isinstance(outcome.result, dict):
        return Reply(Stage.FINAL, outcome.result)
    return gateway.stand_in(outcome.error or outcome.result)


@transaction.atomic
def give_up_if_lost(request_id: UUID) -> None:
    lapsed = GatewayRequest.objects.select_for_update().filter(held_until__lt=Now())
    if (request := lapsed.filter(pk=request_id).first()) is None:
        return
    if request.tries is None:
        reply(request_id, Reply(Stage.UNAVAILABLE, _LOST))
    else:
        conclude(request, Outcome(status=EffectStatus.UNKNOWN, error=_LOST))


@transaction.atomic
def give_up_if_queued(request_id: UUID, said: Reply) -> None:
    if GatewayRequest.objects.filter(pk=request_id).exclude(wanted=None).update(wanted=None):
        requests.put_reply(request_id, said)


def enforce() -> None:
    """Recovers the requests of lost workers, and deletes those that have expired."""
    due = GatewayRequest.objects.filter(
        Q(held_until__lt=Now()) | Q(held_until=None, expires_at__lt=Now())
    )
    for request_id in due.exclude(pk__in=_sweep.resting()).values_list("pk", flat=True):
        with _sweep.row(request_id):
            give_up_if_lost(request_id)
            due.filter(pk=request_id, held_until=None).delete()
