"""What the journal and the reviews say about one tool call."""

import json
from uuid import UUID

from django.db.models import QuerySet

from interlock.database import prepared
from interlock.models import Attempt, Effect, Review, Ruling, Run, Veto
from interlock.protocol import values
from interlock.protocol.decisions import NOT_EXECUTED, DecisionType
from interlock.protocol.interrupts import Shape
from interlock.protocol.rules import Then
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus
from interlock.protocol.values import Json
from interlock.protocol.wire import Amend, Begin, Past, Replay, Tell
from interlock.queries import secrets

_UNKNOWN = (
    "Outcome unknown: this tool call may or may not have taken effect. "
    "Do not repeat it before a person has checked."
)


@prepared.query
def reviews_of(thread_id: UUID, call_key: str) -> QuerySet[Review]:
    found = Review.objects.filter(run__thread=thread_id, call_key=call_key)
    return found.filter(kind=ReviewKind.TOOL_CALL).order_by("created_at").defer("raised", "schema")


@prepared.query
def effect_of(thread_id: UUID, call_key: str) -> QuerySet[Effect]:
    return Effect.objects.filter(thread=thread_id, call_key=call_key)


@prepared.query
def effects_in(run_id: UUID, status: str) -> QuerySet[Effect]:
    return Effect.objects.filter(run=run_id, status=status).order_by("created_at")


@prepared.query
def identical(thread_id: UUID, digest: str) -> QuerySet[Effect]:
    found = Effect.objects.filter(thread=thread_id, digest=digest)
    return found.defer("result", "args").order_by("created_at")


@prepared.query
def last_attempts(run_id: UUID) -> QuerySet[Attempt]:
    return Attempt.objects.filter(run=run_id).order_by("-number")[:1]


def last_attempt(run: Run) -> Attempt | None:
    return prepared.first(last_attempts(run.pk))


def refusal(run: Run, reviews: list[Review], call: Begin) -> Tell | Amend | None:
    """Why a reviewed call may not run as it is."""
    latest = reviews[-1]
    if said := _said_instead(reviews):
        return said
    if latest.decision is None:
        return Tell(f"No reviewer has approved this call. {NOT_EXECUTED}")
    reveal = secrets.of_run(run).reveal

    def is_this_call(review: Review, args: Json) -> bool:
        same_args = values.canonical(reveal(args)) == values.canonical(call.args)
        return same_args and review.tool == values.storable(call.tool)

    if is_this_call(latest, latest.approved_args):
        return None
    # No gate has applied the edit, since the review was the guard's own.
    if any(each.shape == Shape.RULE and is_this_call(each, each.args) for each in reviews):
        return Amend(reveal(latest.approved_args))
    return Tell(f"These are not the arguments that the reviewer approved. {NOT_EXECUTED}")


def twins(run: Run, call: Begin) -> list[Effect]:
    """The thread's other calls of this tool with these arguments that may have had an effect."""
    found = identical(run.thread_id, call.digest)
    return [e for e in found if e.call_key != call.call_key and e.status != EffectStatus.FAILED]


def succeeded(run: Run, digest: str) -> Effect | None:
    found = identical(run.thread_id, digest)
    return next(
        (e for e in found if e.status == EffectStatus.SUCCEEDED and not e.compensated), None
    )


def is_approved_repeat(run: Run, call: Begin) -> bool:
    """The guard has already seen to it that a reviewed call is an approved one."""
    return run.reviews.filter(call_key=call.call_key, repeat_of__digest=call.digest).exists()


def past(effect: Effect) -> Past:
    return Past(
        effect_id=str(effect.pk),
        tool=effect.tool,
        args=secrets.of_thread(effect.thread_id).reveal(effect.args),
        tries=effect.tries,
        result=effect.stored if effect.status == EffectStatus.SUCCEEDED else None,
    )


def given_up(card: Review) -> Tell:
    return Tell(f"{_UNKNOWN} {card.decision_message}".strip(), unknown=True)


def recall(thread_id: UUID, call_key: str) -> Replay | Tell:
    """The truth about a call that an earlier run left unanswered."""
    effect = prepared.first(effect_of(thread_id, call_key))
    if effect is None:
        if veto := Veto.objects.filter(run__thread=thread_id, call_key=call_key).first():
            return Tell(veto.decision.rejection)
        denied = Ruling.objects.filter(run__thread=thread_id, call_key=call_key, then=Then.DENY)
        if ruling := denied.first():
            return Tell(f"{ruling.judgement.denial} {NOT_EXECUTED}")
        return _said_instead(reviews_of(thread_id, call_key)) or Tell(
            "This tool call was not executed: its run ended before it started."
        )
    if effect.status == EffectStatus.SUCCEEDED:
        return Replay(effect.stored)
    failed = effect.status == EffectStatus.FAILED
    lines = [f"{'This tool call did not complete.' if failed else _UNKNOWN} {effect.error}"]
    if inner := _inner_calls(effect):
        lines += ["It made these calls:", *inner]
    return Tell("\n".join(lines))


def _inner_calls(effect: Effect) -> list[str]:
    lines = []
    for inner in effect.inner.order_by("created_at"):
        outcome = "outcome unknown" if inner.status == EffectStatus.UNKNOWN else inner.status
        lines += [f"- {inner.tool} {json.dumps(inner.args)}: {outcome}", *_inner_calls(inner)]
    return lines


def _said_instead(reviews: list[Review]) -> Tell | None:
    for review in reviews:
        # Hand-written code may ask about one call again, and then its last answer counts.
        if review.shape == Shape.AGENT_INBOX and review is not reviews[-1]:
            continue
        if decision := review.decision:
            if decision.type == DecisionType.REJECT:
                has_expired = review.status == ReviewStatus.EXPIRED
                said = "" if has_expired else "This tool call was rejected in its review. "
                return Tell(said + decision.rejection)
            if decision.type == DecisionType.RESPOND:
                text = secrets.of_thread(review.run.thread_id).reveal(decision.message)
                return Tell(str(text), is_error=False)
    return None
