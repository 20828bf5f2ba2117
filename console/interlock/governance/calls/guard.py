"""The guard's verdict on a tool call, reached under the run's lock."""

from django.db import transaction

from interlock.database import prepared
from interlock.governance.calls import (
    approved_arguments,
    call_history,
    journal,
    proposals,
    refusals,
)
from interlock.governance.grants import using as grants
from interlock.governance.rules import rulings, versions
from interlock.models import Attempt, Effect, Run
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import EffectKind, EffectStatus, Owner, RunStatus
from interlock.protocol.verdicts import (
    Duplicate,
    Halt,
    Held,
    Proceed,
    Reconcile,
    Replay,
    Tell,
    TimedOut,
    Verdict,
    Wait,
)
from interlock.protocol.wire import Begin
from interlock.runs import large_values
from interlock.runs.transitions import lock_run_for

# How often a call may end unknown and be tried again without a person.
MAX_DOUBTS = 3


@transaction.atomic
def begin(attempt: Attempt, call: Begin) -> Verdict:
    run = lock_run_for(attempt)
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")
    return judge(run, attempt, call)


def judge(run: Run, attempt: Attempt | None, call: Begin) -> Verdict:
    """For a locked run that may go on. One that runs elsewhere has no attempt."""
    call = versions.tightened(run, call)
    own = prepared.first(call_history.effect_of(run.thread_id, call.call_key))
    if own and own.run_id != run.pk and own.status == EffectStatus.FAILED:
        own.doubts = 0
    twins = [] if call.kind == EffectKind.READ_ONLY else call_history.twins(run, call)
    reviews = call_history.standing_reviews(run, call.call_key)
    if approved_arguments.has_outgrown(run, reviews, call):
        reviews = []
    proposals.note_at_guard(run, call)
    return (
        (own and _known(own, call))
        or refusals.check(run, call, reviews)
        or _unknown(call, own, twins)
        or _twinned(run, call, twins)
        or grants.at_guard(run, attempt, call, own, reviews)
        or (None if own else _first_try(run, call))
        or _start(run, attempt, call, own)
    )


def _start(run: Run, attempt: Attempt | None, call: Begin, own: Effect | None) -> Proceed:
    started = journal.start(run, attempt, call, own)
    rulings.note_start(run, call, started.effect_id)
    return started


def _known(own: Effect, call: Begin) -> Verdict | None:
    if own.status == EffectStatus.SUCCEEDED:
        return Replay(large_values.result_of(own))
    if own.status == EffectStatus.STARTED and not own.paused:
        return Proceed(str(own.pk)) if own.entry == call.entry else Wait()
    # The kill also reset the agent's retry counter. Telling it of each timeout again, in
    # order, lets that counter run out.
    if call.retries < own.timeouts:
        return TimedOut(f"{call.tool} passed its timeout and was stopped.")
    if own.status == EffectStatus.FAILED and own.doubts >= MAX_DOUBTS:
        return Tell(f"This call lost its answer {own.doubts} times, and did not take effect.")
    if own.status != EffectStatus.STARTED and call.retries < own.tries and _was_passed(own):
        return Replay(large_values.result_of(own))
    return None


def _was_passed(failed: Effect) -> bool:
    """Its code caught the failure and went on to another effect, such as a fallback. Running that
    code again must take the same path, or both could happen."""
    if not (failed.place and failed.result_format) or failed.leaves_no_doubt:
        return False
    # The only unknown outcome that reaches the code is an irreversible call's unrecognised error.
    if failed.doubts and failed.kind != EffectKind.IRREVERSIBLE:
        return False
    later = failed.run.effects.filter(
        place__startswith=failed.place.partition("/")[0], created_at__gt=failed.created_at
    )
    return later.exclude(status=EffectStatus.FAILED).exclude(kind=EffectKind.READ_ONLY).exists()


def _unknown(call: Begin, own: Effect | None, twins: list[Effect]) -> Verdict | None:
    for effect in [own, *twins] if own else twins:
        if effect.status != EffectStatus.UNKNOWN:
            continue
        cards = effect.reviews.filter(call_key=call.call_key)
        if card := cards.filter(decision_type=DecisionType.GIVE_UP).first():
            return call_history.given_up(card)
        retries_itself = effect.kind == EffectKind.IDEMPOTENT and effect.doubts < MAX_DOUBTS
        if effect is own and retries_itself:
            continue
        if call.call_key not in effect.held_calls:
            # Noted first, so that a `reconcile` function which kills its executor is asked once.
            effect.held_calls.append(call.call_key)
            effect.save(update_fields=["held_calls"])
            if call.can_reconcile:
                return Reconcile(call_history.past(effect))
        return Held(str(effect.pk), call.call_key)
    return None


def _twinned(run: Run, call: Begin, twins: list[Effect]) -> Verdict | None:
    irreversible = call.kind == EffectKind.IRREVERSIBLE
    for twin in twins:
        held_behind = call.call_key in twin.held_calls
        if twin.status == EffectStatus.STARTED:
            # It may yet end unknown, as when its caller has timed out and this is the retry.
            if not (twin.paused or twin.container or str(twin.pk) == call.outer_id):
                return Wait()
        elif twin.status == EffectStatus.SUCCEEDED and not twin.compensated:
            repeats = irreversible and (twin.run_id == run.pk or twin.unseen)
            if held_behind or (repeats and not call_history.is_approved_repeat(run, call)):
                reason = "ALREADY_EXECUTED: an identical call has succeeded."
                refusals.record(run, call, reason, Owner.POLICY, repeat_of=twin.pk)
                return Duplicate(large_values.result_of(twin))
    return None


def _first_try(run: Run, call: Begin) -> Halt | None:
    if run.tool_calls >= run.limits.tool_calls:
        return Halt(run.limits.spent("tool_calls"), Owner.POLICY)
    if call.place and call.kind == EffectKind.IRREVERSIBLE:
        before = run.effects.filter(place=call.place).exclude(status=EffectStatus.FAILED)
        if before.exists():
            return Halt(
                f"Code that ran again called {call.tool} with other arguments than the first "
                "time, so this may be a repeat, and it was not run. Work out times, random ids "
                "and model output in an earlier step."
            )
    return None
