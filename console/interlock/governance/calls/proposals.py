"""Applies the rules to a model's call, and records it, where it may never come to the guard."""

from django.db import transaction

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import approved_arguments, call_history, fates, refusals
from interlock.governance.grants import using as grants
from interlock.governance.masks import masked_values, masking
from interlock.governance.rules import limits, rulings, versions
from interlock.models import Attempt, Proposal, Run
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType, could_repeat
from interlock.protocol.rules import Judgement, Then
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.verdicts import Amend, Barred, Halt, Held, Tell
from interlock.protocol.wire import Begin, HandOver, Proposed, Screen, Unguarded
from interlock.runs.transitions import lock_run_for

_CUT_SHORT = ("lost", "crashed")

_save_at_guard = prepared.Write("""
    INSERT INTO interlock_proposal (
        id, thread_id, run_id, identity, key, call_key, namespace, tool,
        is_guardable, was_handed_over, is_recorded, checkpoint_id, step, args
    ) VALUES (
        %(id)s, %(thread)s, %(run)s, %(identity)s, %(key)s, %(call_key)s, %(namespace)s, %(tool)s,
        true, false, false, '', '', %(args)s
    ) ON CONFLICT (thread_id, identity) DO UPDATE
    SET run_id = excluded.run_id, call_key = excluded.call_key, is_guardable = true
""")


def note_at_guard(run: Run, call: Begin) -> None:
    """From here on, the journal tells what became of the proposal."""
    if call.proposal:
        row = _new(run, call.proposal)
        row.call_key = call.call_key
        _save_at_guard(row)


@transaction.atomic
def hand_over(attempt: Attempt, request: HandOver) -> Barred | Halt | None:
    run, call = lock_run_for(attempt), request.call
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")
    row = _row(run, call)
    # A tool that a node makes for itself was found in an earlier attempt, and is not there yet.
    row.is_guardable |= request.is_guardable
    could_be_repeated = not request.is_safe_to_repeat and _was_had_before(run, request)
    if not row.is_guardable:
        ruling = rulings.on_proposal(run, call, request.facts)
        if ruling and ruling.then != Then.ALLOW:
            return Halt(_unguardable(call.tool, ruling.judgement), Owner.POLICY)
        if could_be_repeated:
            return Halt(could_repeat(call.tool))
        _record(run, row, call, "call.unguarded")
    if request.may_run:
        _mark_handed_over(run, row, call, request.checkpoint_id)
        row.attempt, row.step = attempt, request.step
    row.save()
    if not row.is_guardable:
        return None
    barred = _barred(run, request)
    return barred or (Barred(could_repeat(call.tool)) if could_be_repeated else None)


@transaction.atomic
def screen(attempt: Attempt, request: Screen) -> Tell | Held | Amend | Halt | None:
    run, call = lock_run_for(attempt), request.call
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")
    verdict = _before_middleware(run, attempt, request)
    if call.proposal and (verdict is None or isinstance(verdict, Amend)):
        row = _row(run, call.proposal)
        if not row.call_key and _was_cut_short(row) and not call.kind.is_safe_to_repeat:
            refusals.record(run, call, could_repeat(call.tool), Owner.EXECUTOR)
            return fates.UNSEEN
        _mark_handed_over(run, row, call.proposal, call.checkpoint_id)
        row.attempt = attempt
        row.save()
    return verdict


@transaction.atomic
def note_unguarded(attempt: Attempt, news: Unguarded) -> None:
    """A call that was refused on the record has got its answer from that refusal."""
    run = lock_run_for(attempt)
    row = _row(run, news.call)
    if not (row.call_key or call_history.refused(run.thread_id, row.key)):
        _record(run, row, news.call, "call.by_provider" if news.by_provider else "call.unguarded")
        row.save()


def _before_middleware(
    run: Run, attempt: Attempt, request: Screen
) -> Tell | Held | Amend | Halt | None:
    call = versions.tightened(run, request.call)
    reviews = call_history.standing_reviews(run, call.call_key)
    if said := call_history.said_instead(reviews):
        refusals.record(run, call, said.text, Owner.EXECUTOR)
        return said
    if reviews:
        # Later ones are about what the middleware has made of the call.
        first = reviews[0]
        if first.decision_type == DecisionType.EDIT and approved_arguments.are_the_same(
            run, first.args, call.args
        ):
            return Amend(masked_values.of_run(run).reveal(first.approved_args))
        return grants.if_ended(run, attempt, call, reviews)
    if request.is_gated or call_history.effect_of(run.thread_id, call.call_key):
        return None
    if refusal := refusals.check(run, call, []):
        return refusal
    judgement = _judge(run, rulings.for_limits(call), may_run=True)
    if judgement is None or judgement.then == Then.ALLOW:
        return None
    return grants.at_guard(run, attempt, call, None, [])


def _barred(run: Run, request: HandOver) -> Barred | None:
    """The guard records its own verdict when the call comes to it, so this records none."""
    call = request.call
    judgement = _judge(
        run, limits.Call(call.key, call.tool, request.facts, call.key), may_run=request.may_run
    )
    if judgement is None or judgement.then == Then.ALLOW:
        return None
    reviews = call_history.standing_reviews(run, call.key)
    is_approved = reviews and reviews[-1].decision and reviews[-1].decision.lets_it_run
    return None if is_approved else Barred(_verdict(call.tool, judgement))


def _judge(run: Run, call: limits.Call, *, may_run: bool) -> Judgement | None:
    """If it `may_run`, the code that gets an allowed call could carry it out without the guard."""
    judgement = limits.judge(versions.of_run(run).policy.rules, run, call)
    if may_run and judgement and judgement.then == Then.ALLOW:
        limits.count(run, call)
    return judgement


def _was_had_before(run: Run, request: HandOver) -> bool:
    """Whether this step had a call of the tool, outside the guard, in an attempt that was cut
    short. A node that asks its model again gets new ids, so those are not compared."""
    earlier = Proposal.objects.filter(
        run=run, step=request.step, tool=values.storable(request.call.tool), call_key=""
    )
    return bool(request.step) and earlier.filter(attempt__ending__in=_CUT_SHORT).exists()


def _was_cut_short(row: Proposal) -> bool:
    return row.attempt is not None and row.attempt.ending in _CUT_SHORT


def _verdict(tool: str, judgement: Judgement) -> str:
    does = "denies" if judgement.then == Then.DENY else "wants a review of"
    return f'The rule "{judgement.rule}" {does} this call of {tool}. {judgement.over_limit}'.strip()


def _unguardable(tool: str, judgement: Judgement) -> str:
    return (
        f"{_verdict(tool, judgement)} The graph's own code would carry it out, with no tool for "
        "Interlock to stand before, so the run was stopped first. Make it a LangChain tool, or "
        f"put @interlock.effect on a function named {tool}."
    )


def _new(run: Run, call: Proposed) -> Proposal:
    return Proposal(
        thread_id=run.thread_id,
        run=run,
        identity=call.id,
        key=call.key,
        namespace=call.namespace,
        tool=values.storable(call.tool),
    )


def _row(run: Run, call: Proposed) -> Proposal:
    row = Proposal.objects.filter(thread=run.thread_id, identity=call.id).first() or _new(run, call)
    if row.run_id != run.pk:
        # A cached reply of a model comes with the ids that it had the first time.
        row.run, row.attempt, row.call_key = run, None, ""
        row.is_recorded = row.was_handed_over = False
    return row


def _mark_handed_over(run: Run, row: Proposal, call: Proposed, checkpoint_id: str) -> None:
    row.was_handed_over, row.checkpoint_id = True, checkpoint_id
    row.args = masking.hide_args(run, call.tool, call.args)


def _record(run: Run, row: Proposal, call: Proposed, action: str) -> None:
    if row.is_recorded:
        return
    row.is_recorded = True
    if call.copy_of and Proposal.objects.filter(run=run, identity=call.copy_of, is_recorded=True):
        return
    args = masking.for_audit(run, masking.hide_args(run, call.tool, call.args))
    owner = Owner.MODEL if action == "call.by_provider" else Owner.WORKFLOW
    detail = {"call": call.key, "args": args}
    trail.record(action, owner=owner, run=run, tool=call.tool, detail=detail)
    live.run_changed(run.pk)
