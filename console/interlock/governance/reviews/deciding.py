"""Deciding a review, and settling an unknown outcome that no longer has one."""

import dataclasses
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from interlock import live
from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.calls import settling
from interlock.governance.discussions import comments, handovers
from interlock.governance.grants import granting
from interlock.governance.masks import masked_values
from interlock.governance.reviews import selections, sightings, voting
from interlock.governance.reviews.review_list import waits_for_anybody
from interlock.governance.rules import rulings
from interlock.models import Effect, Person, Review, Run, Showing
from interlock.protocol import decisions, forms, masks
from interlock.protocol.decisions import DecisionType
from interlock.protocol.errors import Conflict, Invalid, NotFound, Refusal
from interlock.protocol.interrupts import Shape
from interlock.protocol.states import EffectStatus, Owner, ReviewKind, ReviewStatus, RunStatus
from interlock.protocol.values import Json
from interlock.runs import lifecycle, threads
from interlock.runs.transitions import lock_run, move

# What may come with a decision, and is no part of the agent's answer.
_BESIDE = ("grant", "note")


@prepared.query
def _run_of(review_id: UUID) -> QuerySet[Review, UUID]:
    return Review.objects.filter(pk=review_id).values_list("run_id", flat=True)


@prepared.query
def _lock(review_id: UUID) -> QuerySet[Any]:
    return Review.objects.select_for_update(no_key=True).annotate(now=Now()).filter(pk=review_id)


@transaction.atomic
def decide(
    *, person: Person, review_id: UUID, body: dict[str, Json], version: int = 1, **how: Json
) -> Review:
    run_id = prepared.first(_run_of(review_id))
    if run_id is None:
        raise NotFound(f"There is no review {review_id}.")
    # Of two reviewers at once, the second waits here and then finds the review decided.
    return decide_locked(lock_run(run_id), review_id, person, body, version, **how)


def decide_locked(
    run: Run, review_id: UUID, person: Person, body: dict[str, Json], version: int, **how: Json
) -> Review:
    """`how` goes into the audit entry."""
    [review] = _lock(review_id)
    review.run = run
    access.require_deciding(person, review)
    if not review.is_pending:
        raise Conflict(f"This review was already {review.outcome_words}.")
    if review.expires_at and review.expires_at <= review.now:
        raise Conflict("This review has expired.")
    if version != review.version:
        raise Conflict(
            f"You saw version {version} of this review, and it is at {review.version}. "
            "Read it again before you decide."
        )
    decision = validated(review, {name: body[name] for name in body if name not in _BESIDE})
    asked = body.get("grant")
    wish = None if asked is None else granting.validated(person, review, decision, asked)
    if note := comments.checked("note", body.get("note")):
        how |= comments.add_note(person, review, decision, note)

    how |= sightings.before_deciding(person, review, review.now)
    actor = person.username
    if review.effect:
        settling.settle(review.effect, decision, owner=Owner.HUMAN, actor=actor, **how)
        review.refresh_from_db()
    else:
        voting.cast(person, review, decision, review.now, **how)
        rulings.note_approval(review)
    if review.is_pending:
        handovers.end_after_vote(person, review)
    if wish:
        granting.give(person, review, wish)
    if review.of > 1 and not review.is_pending:
        # Clients answer a batch by position, and what they were sent no longer has these positions.
        Showing.objects.filter(review__run=run, review__interrupt_id=review.interrupt_id).delete()
    if review.kind == ReviewKind.BREAKPOINT and decision.type == DecisionType.REJECT:
        lifecycle.cancel_locked(run, owner=Owner.HUMAN, actor=actor, reason=decision.message)
    elif review.decision_type == DecisionType.REJECT and not review.question.can_refuse:
        reason = f"{review.decision_message} Its interrupt allows no refusal."
        lifecycle.cancel_locked(run, owner=Owner.POLICY, actor=None, reason=reason)
    go_on_if_decided(run, owner=Owner.HUMAN, actor=actor)
    decided: Review = review
    return decided


@transaction.atomic
def settle_effect(
    *, person: Person, effect_id: UUID, body: dict[str, Json], tries: int | None = None
) -> Effect:
    """Settles an unknown outcome without a card, as after giving up on it.

    `tries` is the number of tries that the person saw, so that a later one is not settled unseen.
    """
    access.require(access.may_operate(person), "settling unknown outcomes needs the operator role")
    effect = Effect.objects.filter(pk=effect_id).first()
    if effect is None:
        raise NotFound(f"There is no effect {effect_id}.")
    run = lock_run(effect.run_id)
    effect.refresh_from_db()
    if effect.status != EffectStatus.UNKNOWN:
        raise Conflict(f"This call's outcome is not unknown. It has {effect.status}.")
    if tries not in (None, effect.tries):
        raise Conflict("This call has been tried again since you saw it. Look at it again.")
    if not effect.reviews.exists():
        raise Conflict("Its run is still trying to find out. It will ask if it cannot.")
    masks.refuse_placeholders("message", body.get("message"))
    allowed = [DecisionType.HAPPENED.value, DecisionType.DID_NOT_HAPPEN.value]
    decision = decisions.validate(
        body, kind=ReviewKind.UNKNOWN_OUTCOME, allowed=allowed, proposed=None, schema=None
    )
    card = effect.reviews.filter(status=ReviewStatus.PENDING).annotate(now=Now()).first()
    how: dict[str, Any] = sightings.before_deciding(person, card, card.now) if card else {}
    settling.settle(effect, decision, owner=Owner.HUMAN, actor=person.username, **how)
    go_on_if_decided(run, owner=Owner.HUMAN, actor=person.username)
    live.run_changed(run.pk, inbox=True)
    return effect


def go_on_if_decided(run: Run, *, owner: Owner, actor: str | None) -> None:
    # Settling an effect may free a later run of the thread than the one whose card this is.
    for waiting in threads.waiting_run(run.thread_id):
        if not waits_for_anybody(waiting.pk):
            status = RunStatus.RUNNING if waiting.is_outside else RunStatus.QUEUED
            move(waiting, status, owner=owner, actor=actor)


def decide_each(
    *,
    person: Person,
    review_ids: list[UUID],
    body: dict[str, Json],
    versions: dict[UUID, int] | None = None,
) -> dict[UUID, Review | Refusal]:
    def one(id: UUID) -> Review:
        version = (versions or {}).get(id, 1)
        return decide(person=person, review_id=id, body=body, version=version, bulk=True)

    return selections.each(review_ids, one)


def validated(review: Review, body: dict[str, Json]) -> decisions.Decision:
    """The decision, with its values masked as the review's are."""
    for field in ("message", "value"):
        masks.refuse_placeholders(field, body.get(field))
    found = masked_values.of_run(review.run)
    if isinstance(body.get("args"), dict) and review.args is not None:
        paths = masks.paths_of(review.run.masks, review.tool)
        body = body | {"args": masks.carry_over(review.open_args, body["args"], paths)}
    try:
        decision = decisions.validate(
            body | ({"args": found.reveal(body["args"])} if "args" in body else {}),
            kind=review.kind,
            allowed=review.allowed,
            proposed=review.open_args,
            schema=found.reveal(review.schema),
        )
        if review.shape == Shape.ASK_USER:
            forms.check_ask_user(review.value, decision.value)
        elif review.shape == Shape.ELICITATION:
            forms.check_elicitation(review.value, decision.value)
    except Invalid as error:
        raise Invalid(found.hide(error.message), found.hide(error.fields)) from None
    return dataclasses.replace(decision, args=body.get("args"))
