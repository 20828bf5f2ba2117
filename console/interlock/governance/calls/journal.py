"""The journal: starting a tool call, and recording how it ended."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import budgets, call_history
from interlock.governance.masks import masking
from interlock.models import Attempt, Effect, Run
from interlock.protocol import unkept_results, values
from interlock.protocol.past_calls import Stored
from interlock.protocol.states import EffectStatus, Owner
from interlock.protocol.verdicts import Proceed
from interlock.protocol.wire import Begin, Finish
from interlock.runs import large_values
from interlock.runs.transitions import lock_run_for

_add_effect = prepared.Write("""
    INSERT INTO interlock_effect (
        id, thread_id, run_id, attempt_id, outer_id, call_key, place, checkpoint_id, namespace,
        tool, args, digest, kind, status, entry, tries,
        container, paused, result_format, result, error, doubts, reruns, ruled_rerun, in_doubt,
        timeouts, held_calls, unseen, compensated
    ) VALUES (
        %(id)s, %(thread)s, %(run)s, %(attempt)s, %(outer)s, %(call_key)s, %(place)s,
        %(checkpoint_id)s, %(namespace)s, %(tool)s, %(args)s, %(digest)s, %(kind)s, %(status)s,
        %(entry)s, %(tries)s,
        false, false, '', '', '', 0, 0, 0, false, 0, '{}', false, false
    )
""")


def start(run: Run, attempt: Attempt | None, call: Begin, effect: Effect | None) -> Proceed:
    if effect is None:
        effect = Effect(thread_id=run.thread_id, call_key=call.call_key, place=call.place)
        run.tool_calls += 1
    run.step, run.step_at = call.tool, run.locked_at
    budgets.save_counts(run)
    args = masking.hide_args(run, call.tool, call.args)
    action = "effect.resumed" if effect.paused else "effect.started"
    if not effect.paused:
        effect.tries += 1
        effect.in_doubt = effect.status == EffectStatus.UNKNOWN
    effect.run, effect.attempt, effect.entry = run, attempt, call.entry
    effect.outer_id, effect.namespace = call.outer_id, call.namespace
    effect.checkpoint_id = call.checkpoint_id
    effect.tool, effect.args, effect.digest = call.tool, args, call.digest
    effect.kind, effect.status, effect.paused = call.kind, EffectStatus.STARTED, False
    effect.error = effect.result_format = ""
    effect.ruled_rerun = effect.reruns
    record(effect, action, args=masking.for_audit(run, args), kind=call.kind)
    return Proceed(str(effect.pk))


@prepared.query
def _effect(run_id: UUID, effect_id: UUID) -> QuerySet[Effect]:
    return Effect.objects.filter(run=run_id, pk=effect_id)


def _started(run: Run, *, paused: bool) -> Iterator[Effect]:
    for effect in call_history.effects_in(run.pk, EffectStatus.STARTED.value):
        effect.run = run
        if effect.paused == paused:
            yield effect


@transaction.atomic
def finish(attempt: Attempt, outcome: Finish) -> EffectStatus:
    """A run that is being cancelled still records this: it is the truth about the call."""
    # Before the run's lock, so that a cancel never waits for a large result.
    result = outcome.result and large_values.shrunk_result(attempt.run.thread_id, outcome.result)
    run = lock_run_for(attempt)
    [effect] = _effect(run.pk, UUID(outcome.effect_id))
    effect.run = run
    if effect.status == EffectStatus.STARTED and not effect.paused:
        conclude(effect, outcome, result)
    return EffectStatus(effect.status)


def conclude(effect: Effect, outcome: Finish, result: Stored | None) -> None:
    """For an effect in flight, whose run is locked. `result` is in the form that a row holds."""
    if outcome.status == EffectStatus.STARTED:
        _pause(effect)
        return
    if outcome.status == EffectStatus.SUCCEEDED and result:
        succeed(effect, result, "effect.succeeded")
    else:
        effect.result_format, effect.result = result or ("", b"")
        _fall_short(effect, outcome.error, in_doubt=outcome.status == EffectStatus.UNKNOWN)
    _note_exchange(effect.run, effect, outcome)


def _note_exchange(run: Run, effect: Effect, outcome: Finish) -> None:
    exchange = values.digest([effect.digest, outcome.result_digest, outcome.error])[:10]
    # The tries of one call are not a loop.
    if effect.tries == 1 or exchange not in run.exchanges:
        budgets.count_exchange(run, exchange)


@transaction.atomic
def mark_container(attempt: Attempt, effect_id: str) -> None:
    lock_run_for(attempt).effects.filter(pk=effect_id).update(container=True)


def succeed(effect: Effect, result: Stored, action: str, **entry: Any) -> None:
    effect.status, effect.error, effect.in_doubt = EffectStatus.SUCCEEDED, "", False
    effect.result_format, effect.result = result
    if words := unkept_results.words_for(result):
        entry["reason"] = words
    record(effect, action, **entry)
    if effect.outer_id is None and (undone := effect.run.compensates):
        undone.compensated = True
        record(undone, "effect.compensated", by_effect_id=effect.pk)


def lose_started(run: Run, reason: str, overdue_id: str | None = None) -> None:
    """The attempt is over, so nobody will report on the calls that it left in flight."""
    for effect in _started(run, paused=False):
        overdue = str(effect.pk) == overdue_id
        if effect.container and not overdue:
            _pause(effect)
            continue
        effect.timeouts += overdue and effect.leaves_no_doubt
        _fall_short(effect, reason, in_doubt=True)


def close_paused(run: Run) -> None:
    """The run is ending, so a call that paused will not be entered again."""
    for effect in _started(run, paused=True):
        effect.paused = False
        _fall_short(effect, "It had paused part of the way, and its run ended.", in_doubt=False)


def record(
    effect: Effect,
    action: str,
    *,
    owner: Owner = Owner.EXECUTOR,
    actor: str | None = None,
    **more: object,
) -> None:
    """Saves the effect, with its audit entry."""
    effect.error = effect.error and masking.hide(effect.run, effect.error)
    if effect._state.adding:
        _add_effect(effect)
    else:
        effect.save()
    detail = {"effect_id": effect.pk, "call": effect.call_key, "try": effect.tries, **more}
    if effect.error:
        detail["error"] = effect.error
    trail.record(action, owner=owner, actor=actor, run=effect.run, tool=effect.tool, detail=detail)
    live.run_changed(effect.run_id)


def _pause(effect: Effect) -> None:
    effect.paused = True
    record(effect, "effect.paused")


def _fall_short(effect: Effect, error: str, *, in_doubt: bool) -> None:
    effect.status, effect.error = EffectStatus.FAILED, error
    if (in_doubt or effect.in_doubt) and not effect.leaves_no_doubt:
        effect.status = EffectStatus.UNKNOWN
        effect.doubts += 1
        effect.held_calls = [key for key in effect.held_calls if key != effect.call_key]
    record(effect, f"effect.{effect.status}")
