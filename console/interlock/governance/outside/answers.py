"""What a service is told about a call whose state already decides that."""

import json
from typing import Any

from interlock.governance.calls import call_history
from interlock.governance.masks import masked_values
from interlock.models import Effect, OutsideCall
from interlock.protocol.outside import JSON_FORMAT, Answer, Verdict
from interlock.protocol.states import EffectStatus
from interlock.protocol.values import Json
from interlock.runs import large_values

_PENDING = "This call is waiting for a person's decision, and has not run."
_IN_FLIGHT = "This call, or an identical one, is running. Do not start it again."
_ALREADY_EXECUTED = "ALREADY_EXECUTED: this call, or an identical one, has succeeded."
_RESULT_IS_GONE = "It succeeded then, and its result is no longer kept. Do not repeat it."


def of(call: OutsideCall, verdict: Verdict, **more: Any) -> Answer:
    return Answer(id=call.pk, run_id=call.run_id, verdict=verdict, **more)


def standing(call: OutsideCall) -> Answer | None:
    """None if the guard has to look at the call again."""
    if call.run.thread.pruned_at:
        gone = f"This call was asked about before, on a thread that was {call.run.thread.fate}."
        has_succeeded = call.effect and call.effect.status == EffectStatus.SUCCEEDED
        fate = _RESULT_IS_GONE if has_succeeded else "It is not run now."
        return of(call, Verdict.REFUSED, message=f"{gone} {fate}")
    if call.verdict:
        return final(call)
    if call.effect and call.effect.status != EffectStatus.FAILED:
        return about(call, call.effect)
    if call.run.has_ended:
        message = "This call did not take effect, and its run has ended. Make a new call."
        return of(call, Verdict.REFUSED, message=message)
    if call.review and call.review.is_pending:
        return pending(call)
    return None


def pending(call: OutsideCall) -> Answer:
    return of(call, Verdict.PENDING, review_id=call.review_id, message=_PENDING)


def final(call: OutsideCall) -> Answer:
    message = masked_values.of_thread(call.run.thread_id).reveal(call.message)
    return of(call, Verdict(call.verdict), message=str(message))


def behind_twin(call: OutsideCall) -> Answer:
    return of(call, Verdict.IN_FLIGHT, message=_IN_FLIGHT, is_about_twin=True)


def about(call: OutsideCall, effect: Effect) -> Answer:
    """For an effect that has not failed: the call's own, or an identical call's."""
    is_twin = effect.call_key != call.call_key
    if effect.status == EffectStatus.STARTED:
        return of(call, Verdict.IN_FLIGHT, message=_IN_FLIGHT, is_about_twin=is_twin)
    if effect.status == EffectStatus.UNKNOWN:
        return of(call, Verdict.UNKNOWN, message=call_history.UNKNOWN, is_about_twin=is_twin)
    return of(
        call,
        Verdict.ALREADY_EXECUTED,
        message=_ALREADY_EXECUTED,
        result=result_of(effect),
        is_about_twin=is_twin,
    )


def result_of(effect: Effect) -> Json:
    """Where an operator has settled it, this is the operator's words."""
    name, data = large_values.result_of(effect)
    return json.loads(data) if name == JSON_FORMAT else data.decode() or None
