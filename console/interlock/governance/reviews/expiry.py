"""Escalates and expires reviews. Any worker may: the times are in the rows, by Postgres's clock."""

import dataclasses
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.database.sweeps import Sweep
from interlock.governance.reviews import cards, deciding
from interlock.models import Review, Run
from interlock.notifications import outbox
from interlock.protocol.decisions import EXPIRED, Decision, DecisionType
from interlock.protocol.states import Owner, ReviewStatus
from interlock.runs import lifecycle
from interlock.runs.transitions import lock_run

_sweep = Sweep[UUID]("Expiring or escalating review")


def enforce() -> None:
    due = Review.objects.filter(
        Q(expires_at__lte=Now()) | Q(escalates_at__lte=Now()), status=ReviewStatus.PENDING
    )
    for review_id, run_id in due.exclude(pk__in=_sweep.resting()).values_list("pk", "run_id"):
        with _sweep.row(review_id), transaction.atomic():
            # A decision that got this lock first has closed the review, or was refused as late.
            run = lock_run(run_id)
            if review := due.filter(pk=review_id).annotate(now=Now()).first():
                review.run = run
                if review.expires_at and review.expires_at <= review.now:
                    _expire(run, review)
                else:
                    _escalate(run, review, review.now)


def _expire(run: Run, review: Review) -> None:
    rule = min((terms for terms in review.rules if terms.expiry), key=lambda t: t.expiry or 0).rule
    reason = f'{EXPIRED}nobody decided it within the time that the rule "{rule}" gives.'
    cards.expire(review, Decision(DecisionType.REJECT, reason), rule)
    if review.question.can_refuse:
        deciding.go_on_if_decided(run, owner=Owner.POLICY, actor=None)
    else:
        reason += " Its interrupt allows no refusal."
        lifecycle.cancel_locked(run, owner=Owner.POLICY, actor=None, reason=reason)


def _escalate(run: Run, review: Review, now: datetime) -> None:
    every = review.rules
    for place, terms in enumerate(every):
        if terms.escalation and review.created_at + timedelta(seconds=terms.escalation) <= now:
            every[place] = dataclasses.replace(terms, escalated=True)
            detail = {"review_id": review.pk, "call": review.call_key, "rule": terms.rule}
            detail["group"] = terms.escalate_to
            trail.record(
                "review.escalated", owner=Owner.POLICY, run=run, tool=review.tool, detail={**detail}
            )
    review.set_terms(every)
    review.save()
    outbox.review_escalated(review)
    live.run_changed(run.pk, inbox=True)
