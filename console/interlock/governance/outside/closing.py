"""The ways in which a service's call ends without running.

A function that takes a call needs its run to be locked.
"""

from uuid import UUID

from django.db import transaction

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.masks import masking
from interlock.governance.outside import answers, finding
from interlock.governance.reviews import cards
from interlock.models import OutsideCall
from interlock.protocol import durations
from interlock.protocol.decisions import NOT_EXECUTED
from interlock.protocol.outside import Answer, Verdict
from interlock.protocol.states import EffectStatus, Owner
from interlock.runs import outside_runs


def refuse(call: OutsideCall, message: str, verdict: Verdict = Verdict.REFUSED) -> Answer:
    """For good: asking again gives the same answer. The caller sees to the audit entry."""
    call.verdict, call.message = verdict, masking.hide(call.run, message)
    call.collect_within = None
    call.save()
    return answers.of(call, verdict, message=message)


def may_yet_run(call: OutsideCall) -> bool:
    if call.verdict or (call.effect and call.effect.status != EffectStatus.FAILED):
        return False
    decision = call.review and call.review.decision
    return not decision or decision.lets_it_run


def lapse_if_due(call: OutsideCall) -> None:
    """An approval is for now. One that nobody has collected must not run much later."""
    approved_at = call.review and call.review.closed_at
    if not (approved_at and call.collect_within and may_yet_run(call)):
        return
    if approved_at + call.collect_within <= call.run.locked_at:
        within = durations.words(call.collect_within.total_seconds())
        reason = f"Its approval has lapsed, since nobody collected it within {within}."
        _end(call, "call.lapsed", Owner.POLICY, reason)


@transaction.atomic
def withdraw(call_id: UUID, reason: str) -> None:
    """Its caller no longer wants it. A call that has started is left alone."""
    call = finding.lock(call_id)
    if may_yet_run(call) and not call.run.has_ended:
        withdraw_locked(call, reason)


def withdraw_locked(call: OutsideCall, reason: str) -> None:
    withdraw_card(call)
    call.is_open = False
    _end(call, "call.withdrawn", Owner.WORKFLOW, reason)


def withdraw_card(call: OutsideCall) -> None:
    if call.review and call.review.is_pending:
        cards.withdraw(call.run, call.review, owner=Owner.WORKFLOW, actor=None)
        outside_runs.follow_cards(call.run, owner=Owner.EXECUTOR)


@transaction.atomic
def delivered(call_id: UUID) -> None:
    """A caller at the gateway has had the final answer, so an identical request is a new call."""
    finding.lock(call_id)
    prepared.later("UPDATE interlock_outsidecall SET is_open = false WHERE id = %s", [call_id])


def _end(call: OutsideCall, action: str, owner: Owner, reason: str) -> None:
    detail: dict[str, object] = {"call": call.call_key, "reason": reason}
    if call.review_id:
        detail["review_id"] = call.review_id
    trail.record(action, owner=owner, run=call.run, tool=call.tool, detail=detail)
    refuse(call, f"{reason} {NOT_EXECUTED}")
    live.run_changed(call.run_id)
