"""Records what came of a call that a service was allowed to make."""

import json
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import journal, settling
from interlock.governance.outside import closing, finding
from interlock.governance.reviews import cards, deciding
from interlock.models import Effect, OutsideCall, Person
from interlock.protocol import values
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.outside import JSON_FORMAT, Outcome
from interlock.protocol.past_calls import Stored
from interlock.protocol.states import EffectStatus, Owner, RunStatus
from interlock.protocol.wire import Finish
from interlock.runs import large_values, outside_runs

_LATE = "Its caller reported this late."


@prepared.query
def _thread_and_server(call_id: UUID, service_id: int) -> QuerySet[OutsideCall, Any]:
    own = OutsideCall.objects.filter(pk=call_id, run__requester=service_id)
    return own.values_list("run__thread", "server")


def report(
    service: Person, call_id: UUID, outcome: Outcome, *, is_from_caller: bool = False
) -> EffectStatus:
    """Returns the status on record. It may be repeated. Only a worker reports for the gateway."""
    with transaction.atomic():
        thread_id, server = prepared.first(_thread_and_server(call_id, service.pk)) or (None, "")
        if thread_id is None or (is_from_caller and server):
            raise NotFound(f"{service.username} has made no call {call_id}.")
        # Before the run's lock, so that a cancel never waits for a large result.
        result = large_values.shrunk_result(
            thread_id, (JSON_FORMAT, json.dumps(outcome.result).encode())
        )
        call = finding.lock(call_id)
        effect = call.own_effect
        if effect is None:
            raise Conflict("This call was never told to proceed, so it has no outcome to report.")
        if call.run.thread.pruned_at:
            raise Conflict(f"This call's thread was {call.run.thread.fate}.")
        if objection := _objection(effect, outcome):
            _record_ignored(effect, outcome, objection)
        elif effect.status == EffectStatus.STARTED:
            if call.started_at:
                call.run.active_time += (call.run.locked_at - call.started_at).total_seconds()
                call.run.save(update_fields=["active_time"])
            conclude(call, effect, outcome, result)
        elif outcome.status not in (effect.status, EffectStatus.UNKNOWN):
            _take_late(call, effect, outcome, result)
    # After the commit, which keeps the entry.
    if objection:
        raise Conflict(objection)
    return EffectStatus(effect.status)


def conclude(
    call: OutsideCall, effect: Effect, outcome: Outcome, result: Stored | None = None
) -> None:
    """For a call in flight, from `finding.lock`."""
    run = call.run
    finish = Finish(
        effect_id=str(effect.pk),
        status=outcome.status,
        error=outcome.error,
        result_digest=values.digest(outcome.result),
    )
    journal.conclude(effect, finish, result)
    call.report_by = None
    if run.status == RunStatus.CANCELLING and call.server:
        call.stop_confirmed = outcome.status != EffectStatus.UNKNOWN or outcome.is_stopped
    if effect.status == EffectStatus.FAILED:
        _close_failed(call, outcome)
    else:
        call.save()
    if effect.status == EffectStatus.UNKNOWN:
        cards.open_unknown(run, None, [])
        outside_runs.follow_cards(run, owner=Owner.EXECUTOR)
    outside_runs.finish_cancel(run)


def _objection(effect: Effect, outcome: Outcome) -> str:
    if outcome.tries not in (None, effect.tries):
        return f"This report is about try {outcome.tries}, and the call is at try {effect.tries}."
    is_open = effect.status in (EffectStatus.STARTED, EffectStatus.UNKNOWN)
    if is_open or outcome.status in (effect.status, EffectStatus.UNKNOWN):
        return ""
    # An operator may be wrong that it did not happen, and believing that would repeat the call.
    was_assumed = effect.reruns > effect.ruled_rerun or effect.leaves_no_doubt
    if effect.status == EffectStatus.FAILED and was_assumed:
        return ""
    return f"This call is on record as having {effect.status}."


def _record_ignored(effect: Effect, outcome: Outcome, objection: str) -> None:
    detail: dict[str, object] = {
        "call": effect.call_key,
        "effect_id": effect.pk,
        "reason": f"Its caller reported the outcome as {outcome.status}. {objection}",
    }
    trail.record(
        "call.report_ignored",
        owner=Owner.WORKFLOW,
        actor=effect.run.agent,
        run=effect.run,
        tool=effect.tool,
        detail=detail,
    )


def _take_late(call: OutsideCall, effect: Effect, outcome: Outcome, result: Stored) -> None:
    """The caller knows best what happened, so its report answers the operator's card."""
    has_happened = outcome.status == EffectStatus.SUCCEEDED
    decision = Decision(
        DecisionType.HAPPENED if has_happened else DecisionType.DID_NOT_HAPPEN, _LATE
    )
    settling.settle(
        effect, decision, owner=Owner.WORKFLOW, result=result, closed_by="its caller's report"
    )
    if has_happened:
        closing.withdraw_card(call)
        call.verdict, call.message, call.collect_within = "", "", None
        call.save()
    else:
        _close_failed(call, outcome)
    deciding.go_on_if_decided(call.run, owner=Owner.EXECUTOR, actor=None)


def _close_failed(call: OutsideCall, outcome: Outcome) -> None:
    message = f"This call has failed, and is not run again. {outcome.error}".strip()
    closing.refuse(call, message)
