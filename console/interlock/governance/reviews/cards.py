"""Opening and closing reviews. The caller holds their run's lock."""

from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import call_history
from interlock.governance.masks import masking
from interlock.governance.reviews import previews
from interlock.governance.rules import rulebooks, versions
from interlock.models import Attempt, Effect, Review, Run
from interlock.models.reviews import BY_RULE
from interlock.notifications import endings, outbox
from interlock.protocol import masks
from interlock.protocol.decisions import SETTLEMENTS, Decision, DecisionType
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.rules import Then
from interlock.protocol.states import EffectStatus, Owner, ReviewKind, ReviewStatus
from interlock.protocol.verdicts import Held

_OPENED_BY = {ReviewKind.TOOL_CALL: Owner.MODEL, ReviewKind.UNKNOWN_OUTCOME: Owner.EXECUTOR}

_save_decision = prepared.Write("""
    UPDATE interlock_review
    SET status = %(status)s, decision_type = %(decision_type)s,
        decision_message = %(decision_message)s, decision_args = %(decision_args)s,
        decision_value = %(decision_value)s, closed_by = %(closed_by)s, closed_at = %(closed_at)s
    WHERE id = %(id)s
""")


def open_review(
    run: Run, attempt: Attempt | None, question: Question, effect: Effect | None = None
) -> Review:
    review = draft(run, attempt, question, effect)
    review.save()
    outbox.review_opened(review)
    owner = Owner.POLICY if review.terms else _OPENED_BY.get(question.kind, Owner.WORKFLOW)
    detail = _subject(review) | {"allowed": review.allowed}
    if question.preview:
        previews.store(review, question.preview)
        detail["preview"] = "failed" if question.preview.problem else "shown"
    trail.record("review.opened", owner=owner, run=run, tool=review.tool, detail=detail)
    live.run_changed(run.pk, inbox=True)
    return review


def draft(
    run: Run, attempt: Attempt | None, question: Question, effect: Effect | None = None
) -> Review:
    """Not saved yet."""
    is_call = question.kind == ReviewKind.TOOL_CALL
    calls_shown = [(question.tool, question.args), *masks.calls_in(question.raised)]
    with masking.secrets_of(run, calls_shown) as secrets:
        masked = {
            name: secrets.hide(getattr(question, name))
            for name in ("value", "description", "problem", "raised")
        }
        masked["args"] = secrets.hide_args(question.args, masks.paths_of(run.masks, question.tool))
        # A caller may write its schema for this one call, with the values in it.
        if run.is_outside:
            masked["schema"] = secrets.hide(question.schema)
    masked["allowed"] = list(question.allowed)
    if effect:
        masked["args"] = effect.args
    fields = vars(question) | masked
    del fields["facts"], fields["preview"]
    review = Review(
        run=run,
        attempt=attempt,
        kind=question.kind.value,
        digest=question.digest,
        effect=effect,
        rulebook=versions.of_run(run).rulebook,
        repeat_of=call_history.succeeded(run, question.call_digest) if is_call else None,
        **fields,
    )
    ruling = rulebooks.ruling_on(run.pk, question)
    if ruling and ruling.then == Then.REVIEW:
        # Its deadlines count from here.
        [(review.created_at,)] = prepared.execute("SELECT statement_timestamp()")
        review.rerun, review.rule_error = ruling.rerun, ruling.error
        review.over_limit = ruling.over_limit
        review.set_terms(ruling.judgement.terms)
    return review


def open_unknown(run: Run, attempt: Attempt | None, held: list[Held]) -> None:
    """Asks about the run's own unknown effects, and about those that hold its calls."""
    own = call_history.effects_in(run.pk, EffectStatus.UNKNOWN.value)
    for each in [*(Held(str(effect.pk), effect.call_key) for effect in own), *held]:
        effect = Effect.objects.get(pk=each.effect_id)
        cards = effect.reviews.filter(run=run, call_key=each.call_key)
        if effect.status != EffectStatus.UNKNOWN or any(
            card.is_pending or card.decision_type == DecisionType.GIVE_UP for card in cards
        ):
            continue
        question = Question(
            interrupt_id="",
            shape=Shape.HELD,
            allowed=tuple(type_.value for type_ in SETTLEMENTS),
            namespace=effect.namespace,
            call_key=each.call_key,
            tool=effect.tool,
            effect_kind=effect.kind,
            description=effect.error,
        )
        open_review(run, attempt, question, effect)


def close(
    review: Review,
    decision: Decision,
    *,
    owner: Owner,
    actor: str | None,
    closed_by: str = "the reconcile function",
    **more: object,
) -> None:
    store(review, ReviewStatus.DECIDED, decision, actor or closed_by)
    made = review.closing_decision
    detail = _subject(review) | {"type": made, "message": review.decision_message or None}
    if review.kind == ReviewKind.TOOL_CALL and decision.lets_it_run:
        detail["approved_args"] = review.approved_args
    if editor := review.edited_by:
        detail["edited_by"] = editor
    if review.kind == ReviewKind.QUESTION:
        detail["answer"] = masking.for_audit(review.run, decision.value)
    if decision.type == DecisionType.RESPOND and decision.message:
        detail["message"] = masking.for_audit(review.run, decision.message)
    detail |= more
    # Last, where the charts look for it.
    detail["waited_seconds"] = int(
        ((review.closed_at or review.created_at) - review.created_at).total_seconds()
    )
    trail.record(
        "review.decided",
        owner=owner,
        actor=actor,
        run=review.run,
        tool=review.tool,
        decision=made,
        detail=detail,
    )
    endings.review_closed(review)
    live.run_changed(review.run_id, inbox=True)


def expire(review: Review, rejection: Decision, rule: str) -> None:
    store(review, ReviewStatus.EXPIRED, rejection, f'{BY_RULE}"{rule}"')
    detail = _subject(review) | {"rule": rule, "reason": rejection.message}
    trail.record(
        "review.expired", owner=Owner.POLICY, run=review.run, tool=review.tool, detail=detail
    )
    endings.review_closed(review)
    live.run_changed(review.run_id, inbox=True)


def store(review: Review, status: ReviewStatus, decision: Decision, closed_by: str) -> None:
    with masking.secrets_of(review.run) as secrets:
        message, args, value = secrets.hide([decision.message, decision.args, decision.value])
    review.status, review.decision_type = status.value, decision.type.value
    review.decision_message, review.decision_args, review.decision_value = message, args, value
    review.closed_by = closed_by
    [(review.closed_at,)] = prepared.execute("SELECT statement_timestamp()")
    _save_decision(review)
    if review.run.is_outside:
        live.review_closed(review.pk)


def withdraw_all(run: Run, *, owner: Owner, actor: str | None) -> None:
    """Withdraws the pending reviews of a run that is being cancelled.

    An unknown outcome outlives its run, as the effect is still to be settled. One card does for
    that, so one that repeats an earlier pending card goes.
    """
    pending = run.reviews.filter(status=ReviewStatus.PENDING)
    for review in pending.order_by("created_at"):
        if review.kind == ReviewKind.UNKNOWN_OUTCOME and not _was_asked_before(review):
            continue
        withdraw(run, review, owner=owner, actor=actor)


def withdraw(run: Run, review: Review, *, owner: Owner, actor: str | None) -> None:
    Review.objects.filter(pk=review.pk).update(
        status=ReviewStatus.WITHDRAWN, closed_by=actor or owner, closed_at=Now()
    )
    detail = _subject(review)
    trail.record(
        "review.withdrawn", owner=owner, actor=actor, run=run, tool=review.tool, detail=detail
    )
    if run.is_outside:
        live.review_closed(review.pk)
        live.run_changed(run.pk, inbox=True)


def _was_asked_before(review: Review) -> bool:
    same = Review.objects.filter(effect=review.effect_id, status=ReviewStatus.PENDING)
    return same.filter(created_at__lte=review.created_at).exclude(pk=review.pk).exists()


def _subject(review: Review) -> dict[str, object]:
    subject: dict[str, object] = {
        "review_id": review.pk,
        "kind": review.kind,
        "call": review.call_key,
        "proposed_args": review.args,
    }
    if review.effect_id:
        subject["effect_id"] = review.effect_id
    if review.terms:
        subject["rules"] = [terms.rule for terms in review.rules]
    if review.repeat_of_id:
        subject["repeat_of"] = review.repeat_of_id
    if not review.tool:
        subject["question"] = review.value
    return subject
