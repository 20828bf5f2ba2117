"""Erases a thread's content everywhere. Who decided what, and when, stays."""

from dataclasses import dataclass
from uuid import UUID

import pgtrigger
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from interlock import live
from interlock.audit import erasures
from interlock.idempotency import api_requests
from interlock.models import (
    AuditEntry,
    CardPart,
    Comment,
    Delivery,
    Effect,
    Firing,
    Leg,
    Message,
    Person,
    Review,
    Ruling,
    Run,
    Sighting,
    Thread,
    Vote,
)
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Conflict
from interlock.protocol.states import EffectStatus, ReviewStatus
from interlock.runs import holds, retention, undo_previews


@dataclass(frozen=True)
class Contents:
    runs: int
    messages: int
    reviews: int
    effects: int
    entries: int


def contents(thread_id: UUID) -> Contents:
    return Contents(
        runs=Run.objects.filter(thread=thread_id).count(),
        messages=Message.objects.filter(thread=thread_id).count(),
        reviews=Review.objects.filter(run__thread=thread_id).count(),
        effects=Effect.objects.filter(thread=thread_id).count(),
        entries=erasures.erasable(thread_id).count(),
    )


def why_not(thread: Thread) -> str:
    if thread.erased_at:
        return "This thread has been erased already."
    if holds.on(thread.pk):
        return "This thread is under a legal hold. Release that first."
    if busy := undo_previews.unfinished(thread.pk).first():
        return f"Run {busy.pk} of this thread is {busy.status}. Let it end, or cancel it."
    unsettled = thread.effects.filter(status__in=[EffectStatus.STARTED, EffectStatus.UNKNOWN])
    asking = Review.objects.filter(run__thread=thread, status=ReviewStatus.PENDING)
    if unsettled.exists() or asking.exists():
        return "A call on this thread has an unknown outcome. An operator must settle it first."
    return ""


@transaction.atomic
def erase(*, person: Person | None, thread_id: UUID, reason: str) -> AuditEntry:
    """Returns the erasure's entry. No person means the command line."""
    thread = holds.get_thread(person, thread_id, lock=True)
    reason = holds.require_reason(reason)
    if obstacle := why_not(thread):
        raise Conflict(obstacle)
    found = contents(thread_id)
    retention.forget_conversation(thread_id)
    Thread.objects.filter(pk=thread_id).update(erased_at=Now(), metadata={})
    _erase_runs(thread_id)
    _erase_reviews(thread_id)
    # Without a salt, a digest of the arguments would confirm a guess at them.
    thread.effects.update(args=None, digest="", error="")
    runs = list(thread.runs.order_by("created_at"))
    reviews = Review.objects.filter(run__thread=thread_id).values_list("pk", flat=True)
    api_requests.erase_answers([thread_id, *(run.pk for run in runs), *reviews])
    erasure = erasures.erase(
        thread_id,
        actor=person.username if person else None,
        run=runs[-1] if runs else None,
        reason=reason,
        messages=found.messages,
        reviews=found.reviews,
        effects=found.effects,
    )
    for run in runs:
        live.run_changed(run.pk, inbox=True)
    return erasure


def _erase_runs(thread_id: UUID) -> None:
    Run.objects.filter(thread=thread_id).update(title="(erased)", error="")
    of_runs = Q(run__thread=thread_id)
    Leg.objects.filter(of_runs).update(metadata={}, caller_input="")
    Ruling.objects.filter(of_runs).delete()
    Firing.objects.filter(of_runs).update(reason="")
    # A notice is written as it is sent, and a receiver's refusal may quote it.
    Delivery.objects.filter(of_runs).delete()


def _erase_reviews(thread_id: UUID) -> None:
    reviews = Review.objects.filter(run__thread=thread_id)
    Comment.objects.filter(review__in=reviews).delete()
    CardPart.objects.filter(review__in=reviews).delete()
    Sighting.objects.filter(review__in=reviews).update(mark="")
    Vote.objects.filter(review__in=reviews).update(message="")
    edits = reviews.filter(decision_type=DecisionType.EDIT).prefetch_related("votes__person")
    unchanged = [review.pk for review in edits if not review.editors]
    with pgtrigger.ignore("interlock.Review:decided_once"):
        # Without its arguments, an edit that changed nothing could not be told from a real one.
        reviews.filter(pk__in=unchanged).update(decision_type=DecisionType.APPROVE)
        reviews.update(
            args=None,
            call_digest="",
            digest="",
            description="",
            value=None,
            schema=None,
            raised=None,
            problem="",
            rule_error="",
            over_limit="",
            decision_message="",
            decision_args=None,
            decision_value=None,
        )
