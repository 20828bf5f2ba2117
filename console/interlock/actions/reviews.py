"""Opening and deciding reviews."""

import dataclasses
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from interlock import access, live
from interlock.actions import audit, runs
from interlock.actions.transitions import lock_run, move
from interlock.models import Attempt, Person, Review, Run
from interlock.protocol import decisions
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.errors import Conflict, NotFound
from interlock.protocol.interrupts import Question
from interlock.protocol.states import Owner, ReviewKind, ReviewStatus, RunStatus
from interlock.protocol.values import Json


def open_review(run: Run, attempt: Attempt, question: Question) -> Review:
    review = Review.objects.create(
        run=run,
        attempt=attempt,
        kind=question.kind.value,
        digest=question.digest,
        **dataclasses.asdict(question) | {"allowed": list(question.allowed)},
    )
    owner = Owner.MODEL if question.kind == ReviewKind.TOOL_CALL else Owner.WORKFLOW
    detail = _subject(review) | {"allowed": review.allowed}
    audit.record("review.opened", owner=owner, run=run, tool=review.tool, detail=detail)
    return review


@transaction.atomic
def decide(*, person: Person, review_id: UUID, body: dict[str, Json], version: int = 1) -> Review:
    run_id = Review.objects.filter(pk=review_id).values_list("run_id", flat=True).first()
    if run_id is None:
        raise NotFound(f"There is no review {review_id}.")
    # Of two reviewers at once, the second waits here and then finds the review decided.
    run = lock_run(run_id)
    review = run.reviews.select_for_update(no_key=True).get(pk=review_id)
    access.require(access.may_decide(person, review), "deciding this needs the reviewer role")
    if not review.is_pending:
        raise Conflict(f"This review was already {review.verdict} by {review.closed_by}.")
    if version != review.version:
        raise Conflict(
            f"You saw version {version} of this review, and it is at {review.version}. "
            "Read it again before you decide."
        )
    decision = decisions.validate(
        body, kind=review.kind, allowed=review.allowed, proposed=review.args, schema=review.schema
    )
    _close(review, decision, actor=person.username)

    if review.kind == ReviewKind.BREAKPOINT and decision.type == DecisionType.REJECT:
        runs.cancel_locked(run, actor=person.username, reason=decision.message)
    elif run.reviews.filter(status=ReviewStatus.PENDING).exists():
        live.run_changed(run.pk, inbox=True)
    else:
        move(run, RunStatus.QUEUED, owner=Owner.HUMAN, actor=person.username)
    return review


def _close(review: Review, decision: Decision, *, actor: str) -> None:
    Review.objects.filter(pk=review.pk).update(
        status=ReviewStatus.DECIDED,
        decision_type=decision.type,
        decision_message=decision.message,
        decision_args=decision.args,
        decision_value=decision.value,
        closed_by=actor,
        closed_at=Now(),
    )
    run = review.run
    review.refresh_from_db()
    detail = _subject(review) | {"type": decision.type, "message": decision.message or None}
    if review.kind == ReviewKind.TOOL_CALL and decision.lets_it_run:
        detail["approved_args"] = review.approved_args
    if review.kind == ReviewKind.QUESTION:
        detail["answer"] = decision.value
    audit.record(
        "review.decided",
        owner=Owner.HUMAN,
        actor=actor,
        run=run,
        tool=review.tool,
        decision=decision.type.value,
        detail=detail,
    )


def _subject(review: Review) -> dict[str, object]:
    subject: dict[str, object] = {
        "review_id": review.pk,
        "kind": review.kind,
        "call": review.call_key,
        "proposed_args": review.args,
    }
    if review.kind != ReviewKind.TOOL_CALL:
        subject["question"] = review.value
    return subject
