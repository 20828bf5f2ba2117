"""Puts a service's call to the guard, and does what an executor would do with the verdict."""

import dataclasses
import uuid
from datetime import timedelta

from interlock.governance.calls import call_history, guard, refusals
from interlock.governance.outside import answers, closing, finding
from interlock.governance.reviews import cards
from interlock.governance.rules import versions
from interlock.models import Effect, OutsideCall, Review, Run
from interlock.protocol import schemas, values, verdicts, wire
from interlock.protocol.decisions import APPROVALS, NOT_EXECUTED, DecisionType
from interlock.protocol.errors import Invalid, TooMany
from interlock.protocol.outside import (
    DEFAULT_TIMEOUT_SECONDS,
    PENDING_RETRY_SECONDS,
    Answer,
    Asked,
    Verdict,
)
from interlock.protocol.states import EffectKind, Owner, ReviewKind, ReviewStatus
from interlock.protocol.values import Json
from interlock.runs import outside_runs

_DECISIONS = (*APPROVALS, DecisionType.RESPOND, DecisionType.REJECT)


def judge(run: Run, call: OutsideCall, asked: Asked) -> Answer:
    """For a call of a locked run that has not ended."""
    versions.copy_to(run)
    begin = _begin(run, call, asked)
    call.call_digest = begin.digest
    verdict = _verdict(run, begin)
    if isinstance(verdict, verdicts.Amend):
        begin = _begin(run, call, dataclasses.replace(asked, args=verdict.args))
        verdict = _verdict(run, begin)
    match verdict:
        case verdicts.Proceed():
            return _hand_out(run, call, begin)
        case verdicts.Held(effect_id=""):
            return _open_card(run, call, asked, begin)
        case verdicts.Held():
            return _hold_behind(run, call, verdict)
        case verdicts.Wait():
            return answers.behind_twin(call)
        case verdicts.Duplicate():
            return _give_earlier_result(run, call, begin)
        case verdicts.Tell(unknown=True):
            return answers.of(call, Verdict.UNKNOWN, message=verdict.text, is_about_twin=True)
        case verdicts.Tell():
            final = Verdict.REFUSED if verdict.is_error else Verdict.ANSWERED
            return closing.refuse(call, verdict.text, final)
        case verdicts.Halt():
            return _halt(run, call, begin, verdict)
    raise AssertionError(f"The guard gives only a hosted call the verdict {verdict}.")


def _verdict(run: Run, begin: wire.Begin) -> verdicts.Verdict:
    if run.active_time >= run.limits.active_time:
        return verdicts.Halt(run.limits.spent("active_time"), Owner.POLICY)
    return guard.judge(run, None, begin)


def _begin(run: Run, call: OutsideCall, asked: Asked) -> wire.Begin:
    declared = versions.of_run(run).policy.for_tool(asked.tool)
    hinted = EffectKind.READ_ONLY if asked.is_read_only else EffectKind.UNDECLARED
    kind = declared.get("effect", hinted)
    try:
        compared = _whole_numbers_as_ints(schemas.coerced(asked.schema, asked.args))
        facts = schemas.as_declared(asked.schema, asked.args)
    except RecursionError:
        raise Invalid.at({"schema": "Its defaults hold themselves without end."}) from None
    # A repeat must not pass for another call because its schema is left out, or has changed.
    earlier = finding.call_digest_of(run, asked)
    return wire.Begin(
        entry=uuid.uuid4().hex,
        call_key=call.call_key,
        namespace="",
        tool=asked.tool,
        args=asked.args,
        digest=earlier or values.digest([asked.server, asked.tool, compared]),
        facts=facts,
        kind=kind,
        timeout=declared.get("timeout"),
        is_reviewed_by_default=kind != EffectKind.READ_ONLY,
    )


def _whole_numbers_as_ints(value: Json) -> Json:
    """Paying 7.0 is the same call as paying 7."""
    if isinstance(value, dict):
        return {name: _whole_numbers_as_ints(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers_as_ints(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hand_out(run: Run, call: OutsideCall, begin: wire.Begin) -> Answer:
    effect = call_history.effect_of(run.thread_id, call.call_key)[0]
    timeout = begin.timeout or DEFAULT_TIMEOUT_SECONDS
    call.effect, call.collect_within = effect, None
    call.started_at, call.report_by = run.locked_at, run.locked_at + timedelta(seconds=timeout)
    call.save(update_fields=["call_digest", "effect", "collect_within", "started_at", "report_by"])
    return answers.of(
        call,
        Verdict.PROCEED,
        args=begin.args,
        idempotency_key=effect.idempotency_key,
        tries=effect.tries,
        timeout=timeout,
        kind=EffectKind(effect.kind),
    )


def _open_card(run: Run, call: OutsideCall, asked: Asked, begin: wire.Begin) -> Answer:
    limits = versions.of_run(run).policy.limits_of_service(run.agent)
    question = dataclasses.replace(
        begin.question(*(each.value for each in _DECISIONS)),
        description=asked.description,
        schema=asked.schema or schemas.inferred(begin.args),
    )
    call.review = cards.open_review(run, None, question)
    # The card's entry has locked the audit chain, so of two threads the second counts the first.
    waiting = Review.objects.filter(status=ReviewStatus.PENDING, kind=ReviewKind.TOOL_CALL)
    if waiting.filter(run__agent=run.agent).count() > limits.max_pending:
        raise TooMany(
            f"{run.agent} may have {limits.max_pending} calls waiting for a decision, and has "
            "that many. Ask again once some are decided.",
            PENDING_RETRY_SECONDS,
        )
    call.collect_within = timedelta(seconds=limits.collect_within)
    call.is_redefined |= _was_approved_as_another(run, call)
    call.save()
    outside_runs.follow_cards(run, owner=Owner.POLICY)
    return answers.pending(call)


def _was_approved_as_another(run: Run, call: OutsideCall) -> bool:
    """Whether the tool had another definition when a call of it was last approved."""
    if not call.server:
        return False
    of_tool = OutsideCall.objects.filter(server=call.server, tool=call.tool, run__agent=run.agent)
    approved = of_tool.filter(review__isnull=False, review__decision_type__in=APPROVALS)
    last = approved.order_by("created_at").values_list("definition", flat=True).last()
    return last not in (None, call.definition)


def _hold_behind(run: Run, call: OutsideCall, held: verdicts.Held) -> Answer:
    """An agent that keeps asking opens no second card while the operator has one."""
    effect = Effect.objects.get(pk=held.effect_id)
    if not effect.reviews.filter(status=ReviewStatus.PENDING).exists():
        cards.open_unknown(run, None, [held])
        outside_runs.follow_cards(run, owner=Owner.EXECUTOR)
    return answers.about(call, effect)


def _give_earlier_result(run: Run, call: OutsideCall, begin: wire.Begin) -> Answer:
    twin = call_history.succeeded(run, begin.digest)
    assert twin is not None
    call.effect, call.collect_within = twin, None
    call.save()
    return answers.about(call, twin)


def _halt(run: Run, call: OutsideCall, begin: wire.Begin, halt: verdicts.Halt) -> Answer:
    refusals.record(run, begin, halt.reason, halt.owner)
    blocked = "This thread's calls are refused until an operator releases it."
    call.is_open = False
    answer = closing.refuse(call, f"{halt.reason} {blocked} {NOT_EXECUTED}")
    outside_runs.fail(run, halt)
    return answer
