"""What the journal and the reviews say about one tool call."""

import json
from uuid import UUID

from django.db.models import QuerySet

from interlock.database import prepared
from interlock.governance.masks import masked_values
from interlock.models import Attempt, Effect, Review, Ruling, Run, Veto
from interlock.protocol.decisions import NOT_EXECUTED, DecisionType
from interlock.protocol.interrupts import Shape
from interlock.protocol.past_calls import Past
from interlock.protocol.rules import Then
from interlock.protocol.states import EffectStatus, ReviewKind, ReviewStatus
from interlock.protocol.verdicts import Replay, Tell
from interlock.protocol.wire import Begin
from interlock.runs import large_values

UNKNOWN = (
    "Outcome unknown: this tool call may or may not have taken effect. "
    "Do not repeat it before a person has checked."
)
NOT_STARTED = Tell("This tool call was not executed: its run ended before it started.")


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


def standing_reviews(run: Run, call_key: str) -> list[Review]:
    """The call's reviews. A later run may meet the same key, as when a model's reply is cached or
    an effect is undone again. An earlier run's approval is not for that run."""
    found = reviews_of(run.thread_id, call_key)
    if run.compensates_id:
        return [review for review in found if review.run_id == run.pk]
    return [review for review in found if review.run_id == run.pk or said_instead([review])]


def refusal_at_gate(run: Run, call: Begin) -> Tell | None:
    """Hand-written code asks about a proposed call, and then makes it under another key."""
    if call.proposal is None or call.proposal.key == call.call_key:
        return None
    return said_instead(standing_reviews(run, call.proposal.key))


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
        args=masked_values.of_thread(effect.thread_id).reveal(effect.args),
        tries=effect.tries,
        result=large_values.result_of(effect) if effect.status == EffectStatus.SUCCEEDED else None,
    )


def given_up(card: Review) -> Tell:
    return Tell(f"{UNKNOWN} {card.decision_message}".strip(), unknown=True)


def recall(thread_id: UUID, call_key: str) -> Replay | Tell:
    """For a call that could run only by way of the guard."""
    if effect := prepared.first(effect_of(thread_id, call_key)):
        return fate_of(effect)
    return refused(thread_id, call_key) or NOT_STARTED


def refused(thread_id: UUID, call_key: str) -> Tell | None:
    if veto := Veto.objects.filter(run__thread=thread_id, call_key=call_key).first():
        return Tell(veto.decision.rejection)
    denied = Ruling.objects.filter(run__thread=thread_id, call_key=call_key, then=Then.DENY)
    if ruling := denied.first():
        return Tell(f"{ruling.judgement.denial} {NOT_EXECUTED}")
    return said_instead(reviews_of(thread_id, call_key))


def fate_of(effect: Effect) -> Replay | Tell:
    if effect.status == EffectStatus.SUCCEEDED:
        return Replay(large_values.result_of(effect))
    failed = effect.status == EffectStatus.FAILED
    lines = [f"{'This tool call did not complete.' if failed else UNKNOWN} {effect.error}"]
    if inner := _inner_calls(effect):
        lines += ["It made these calls:", *inner]
    return Tell("\n".join(lines))


def _inner_calls(effect: Effect) -> list[str]:
    lines = []
    for inner in effect.inner.order_by("created_at"):
        outcome = "outcome unknown" if inner.status == EffectStatus.UNKNOWN else inner.status
        lines += [f"- {inner.tool} {json.dumps(inner.args)}: {outcome}", *_inner_calls(inner)]
    return lines


def said_instead(reviews: list[Review]) -> Tell | None:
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
                text = masked_values.of_thread(review.run.thread_id).reveal(decision.message)
                return Tell(str(text), is_error=False)
    return None
