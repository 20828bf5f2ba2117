"""Settling an effect whose outcome is unknown, by a person or by its `reconcile` function."""

from typing import Any

from django.db import transaction

from interlock.governance.calls import journal
from interlock.governance.reviews import cards
from interlock.models import Attempt, Effect
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.past_calls import TYPED, Stored
from interlock.protocol.states import EffectStatus, Owner, ReviewStatus
from interlock.protocol.wire import Reconciled
from interlock.runs.transitions import lock_run_for


def settle(
    effect: Effect,
    decision: Decision,
    *,
    owner: Owner,
    actor: str | None = None,
    result: Stored | None = None,
    **more: Any,
) -> None:
    """Closes every card about the effect. The caller holds the thread's lock."""
    own_call_moved_on = (
        effect.run.has_ended
        or effect.reviews.filter(call_key=effect.call_key, decision_type="give_up").exists()
    )
    pending = effect.reviews.filter(status=ReviewStatus.PENDING).order_by("created_at")
    for review in pending:
        cards.close(review, decision, owner=owner, actor=actor, **more)
    entry: dict[str, Any] = {"owner": owner, "actor": actor}
    if decision.message and not pending:
        entry["message"] = decision.message
    if decision.type == DecisionType.HAPPENED:
        text = decision.message.strip() or "An operator confirmed that this call took effect."
        effect.unseen |= own_call_moved_on
        result = result or (TYPED, text.encode())
        journal.succeed(effect, result, "effect.happened", **entry)
    elif decision.type == DecisionType.DID_NOT_HAPPEN:
        effect.status, effect.error = EffectStatus.FAILED, "It did not take effect."
        effect.in_doubt, effect.held_calls = False, []
        effect.reruns += 1
        if owner == Owner.HUMAN:
            effect.doubts = 0
        journal.record(effect, "effect.did_not_happen", **entry)


@transaction.atomic
def reconciled(attempt: Attempt, finding: Reconciled) -> None:
    run = lock_run_for(attempt)
    # A person may have been quicker, and the call may even have been tried again since.
    effect = Effect.objects.filter(
        pk=finding.past.effect_id,
        thread=run.thread_id,
        status=EffectStatus.UNKNOWN,
        tries=finding.past.tries,
    ).first()
    if effect is None:
        return
    if finding.status == EffectStatus.UNKNOWN:
        if finding.error not in effect.error:
            effect.error = f"{effect.error}\n{finding.error}"
        journal.record(effect, "effect.unreconciled", owner=Owner.WORKFLOW)
        return
    happened = finding.status == EffectStatus.SUCCEEDED
    decision = Decision(DecisionType.HAPPENED if happened else DecisionType.DID_NOT_HAPPEN)
    settle(effect, decision, owner=Owner.WORKFLOW, result=finding.result)
