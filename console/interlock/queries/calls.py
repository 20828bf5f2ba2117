"""What the journal and the reviews say about one tool call."""

from uuid import UUID

from interlock.models import Effect, Review, Run
from interlock.protocol import values
from interlock.protocol.decisions import NOT_EXECUTED, DecisionType
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Begin, Replay, Tell


def veto(run: Run, call: Begin) -> Tell | None:
    """Why a reviewed call may not run. This holds even if the agent's own gate has gone."""
    reviews = _reviews(run.thread_id, call.call_key)
    if refusal := _refusal(reviews):
        return refusal
    if not reviews:
        return None
    latest = reviews[-1]
    if latest.decision is None:
        return Tell(f"No reviewer has approved this call. {NOT_EXECUTED}")
    same_args = values.canonical(latest.approved_args) == values.canonical(call.args)
    if latest.tool != values.storable(call.tool) or not same_args:
        return Tell(f"These are not the arguments that the reviewer approved. {NOT_EXECUTED}")
    return None


def recall(thread_id: UUID, call_key: str) -> Replay | Tell:
    """The truth about a call that an earlier run left unanswered."""
    effect = Effect.objects.filter(thread=thread_id, call_key=call_key).first()
    if effect is None:
        if refusal := _refusal(_reviews(thread_id, call_key)):
            return refusal
        return Tell("This tool call was not executed: its run ended before it started.")
    if effect.status == EffectStatus.SUCCEEDED:
        return Replay(effect.stored)
    if effect.status == EffectStatus.FAILED:
        return Tell(f"This tool call started and did not complete. {effect.error}")
    return Tell(
        f"Outcome unknown: this tool call started and may or may not have taken effect. "
        f"{effect.error} Do not repeat it before a person has checked."
    )


def _reviews(thread_id: UUID, call_key: str) -> list[Review]:
    reviews = Review.objects.filter(run__thread=thread_id, call_key=call_key)
    return list(reviews.order_by("created_at"))


def _refusal(reviews: list[Review]) -> Tell | None:
    for review in reviews:
        if decision := review.decision:
            if decision.type == DecisionType.REJECT:
                return Tell(f"A reviewer rejected this tool call. {decision.rejection}")
            if decision.type == DecisionType.RESPOND:
                return Tell(decision.message, is_error=False)
    return None
