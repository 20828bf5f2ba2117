"""The journal: the guard's verdict on a tool call, and the call's outcome."""

from django.db import transaction

from interlock import live
from interlock.actions import audit
from interlock.actions.transitions import lock_run_for
from interlock.models import Attempt, Effect, Run
from interlock.protocol.states import EffectStatus, Owner, RunStatus
from interlock.protocol.wire import Begin, Finish, Halt, Proceed, Replay, Verdict, Wait
from interlock.queries import calls


@transaction.atomic
def begin(attempt: Attempt, call: Begin) -> Verdict:
    """Decides, under the run's lock, whether a tool's body may be entered."""
    run = lock_run_for(attempt)
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")

    effect = Effect.objects.filter(thread=run.thread_id, call_key=call.call_key).first()
    if effect is None:
        effect = Effect(thread_id=run.thread_id, call_key=call.call_key)
    elif effect.status == EffectStatus.SUCCEEDED:
        return Replay(effect.stored)
    elif effect.status == EffectStatus.UNKNOWN:
        return Halt(f"Whether {call.tool} took effect is unknown, so it is not run again.")
    elif effect.status == EffectStatus.STARTED and not effect.paused:
        return Proceed(str(effect.pk)) if effect.entry == call.entry else Wait()

    if veto := calls.veto(run, call):
        detail: dict[str, object] = {"call": call.call_key, "args": call.args, "reason": veto.text}
        audit.record("call.refused", owner=Owner.EXECUTOR, run=run, tool=call.tool, detail=detail)
        live.run_changed(run.pk)
        return veto

    action = "effect.resumed" if effect.paused else "effect.started"
    effect.tries += not effect.paused
    effect.run, effect.attempt, effect.entry = run, attempt, call.entry
    effect.namespace, effect.tool, effect.args = call.namespace, call.tool, call.args
    effect.status, effect.paused, effect.error = EffectStatus.STARTED, False, ""
    _save(run, effect, action, args=call.args)
    return Proceed(str(effect.pk))


@transaction.atomic
def finish(attempt: Attempt, outcome: Finish) -> None:
    """A run that is being cancelled still records this: it is the truth about the call."""
    run = lock_run_for(attempt)
    effect = run.effects.get(pk=outcome.effect_id)
    if effect.status != EffectStatus.STARTED or effect.paused:
        return
    effect.status, effect.error = outcome.status, outcome.error
    effect.paused = outcome.status == EffectStatus.STARTED
    if outcome.result:
        effect.result_format, effect.result = outcome.result
    _save(run, effect, "effect.paused" if effect.paused else f"effect.{effect.status}")


def lose_started(run: Run, reason: str) -> None:
    """The attempt is over, so nobody will report on the calls that it left in flight."""
    for effect in run.effects.filter(status=EffectStatus.STARTED, paused=False):
        effect.status, effect.error = EffectStatus.UNKNOWN, reason
        _save(run, effect, "effect.unknown")


def close_paused(run: Run) -> None:
    """The run is ending, so a call that paused will not be entered again."""
    for effect in run.effects.filter(status=EffectStatus.STARTED, paused=True):
        effect.status, effect.paused = EffectStatus.FAILED, False
        effect.error = "It paused to ask a person, and the run ended before it went on."
        _save(run, effect, "effect.failed")


def _save(run: Run, effect: Effect, action: str, **more: object) -> None:
    effect.save()
    detail = {"effect_id": effect.pk, "call": effect.call_key, "try": effect.tries, **more}
    if effect.error:
        detail["error"] = effect.error
    audit.record(action, owner=Owner.EXECUTOR, run=run, tool=effect.tool, detail=detail)
    live.run_changed(run.pk)
