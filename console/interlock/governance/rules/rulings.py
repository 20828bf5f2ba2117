"""Applies the rules to a call, at the agent's own gate and again at the guard."""

from uuid import UUID

from django.db.models import QuerySet

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.masks import masked_values, masking
from interlock.governance.rules import limits, rulebooks, versions
from interlock.models import Attempt, Effect, Review, Ruling, Run
from interlock.policy import rules as policy
from interlock.protocol import schemas, values
from interlock.protocol.decisions import APPROVALS, NOT_EXECUTED
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.rules import BY_DEFAULT, Judgement, Terms, Then, is_among, stricter
from interlock.protocol.states import EffectStatus, Owner, ReviewKind
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Held, Tell
from interlock.protocol.wire import Begin, Proposed

_ACTIONS = {Then.ALLOW: "policy.allowed", Then.REVIEW: "policy.held", Then.DENY: "policy.denied"}


@prepared.query
def _rulebook_of(attempt_id: UUID) -> QuerySet[Attempt, str]:
    return Attempt.objects.filter(pk=attempt_id).values_list("rulebook", flat=True)


def at_gate(run: Run, question: Question) -> Ruling | None:
    call = limits.Call(question.key, question.tool, question.facts, question.call_key)
    return _before_guard(run, call, comes_to_guard=bool(question.gated_call))


def on_proposal(run: Run, call: Proposed, facts: Json) -> Ruling | None:
    """For a call that will not come to the guard."""
    return _before_guard(
        run, limits.Call(call.key, call.tool, facts, call.key), comes_to_guard=False
    )


def _before_guard(run: Run, call: limits.Call, *, comes_to_guard: bool) -> Ruling | None:
    earlier = rulebooks.rulings(run.pk, call.key)
    ruling = _rule(run, call, _first_met(run, earlier, []), earlier, rerun=0)
    if ruling and ruling.then == Then.ALLOW and not comes_to_guard:
        limits.count(run, call)
    return ruling


def note_start(run: Run, call: Begin, effect_id: str) -> None:
    if not _is_handed_on(run, call):
        limits.count(run, for_limits(call), effect_id)


def note_approval(review: Review) -> None:
    """A call that is approved past a limit counts from now, since it may never meet the guard."""
    if review.over_limit and review.decision and review.decision.lets_it_run:
        reveal = masked_values.of_run(review.run).reveal
        facts = schemas.coerced(reveal(review.schema), reveal(review.approved_args))
        limits.count(
            review.run, limits.Call(review.question.key, review.tool, facts, review.call_key)
        )


def for_limits(call: Begin) -> limits.Call:
    proposal_key = call.proposal.key if call.proposal else call.call_key
    return limits.Call(call.call_key, call.tool, call.facts, proposal_key, is_at_guard=True)


def at_guard(
    run: Run, call: Begin, own: Effect | None, reviews: list[Review]
) -> Tell | Held | None:
    """The guard has already seen to it that a call with `reviews` has the approved arguments."""
    rerun = own.reruns if own else 0
    if (own and _was_let_through(run, call, own)) or _is_handed_on(run, call):
        return None
    earlier = rulebooks.rulings(run.pk, call.call_key)
    now = [ruling for ruling in earlier if ruling.rerun == rerun]
    approvals = [review for review in reviews if review.rerun == rerun]
    digest = _first_met(run, now, approvals)
    ruling = next((ruling for ruling in now if ruling.then == Then.DENY), None)
    floor = _floor(run, call, earlier, rerun, digest, is_reviewed=bool(approvals))
    if approvals and (edit_met := approvals[-1].edit_rulebook):
        floor = stricter(
            floor, rulebooks.judge(rulebooks.book(edit_met), run, call.tool, call.facts)
        )
    default = BY_DEFAULT if call.is_reviewed_by_default and not approvals else None
    ruling = ruling or _rule(run, for_limits(call), digest, now, rerun, floor, default)
    if ruling is None or ruling.then == Then.ALLOW:
        return None
    judgement = ruling.judgement
    if ruling.then == Then.DENY:
        return Tell(f"{judgement.denial} {NOT_EXECUTED}")
    if approvals and _meets(approvals[-1], judgement):
        return None
    if not approvals and not rerun and _use_approval(run, call, ruling):
        return None
    if not call.can_pause:
        reason = (
            f'The rule "{ruling.rule}" wants a review of this call, and it is made where no run '
            "can pause: in a bare thread, or in a subgraph without checkpoints."
        )
        detail: dict[str, object] = {"call": call.call_key, "reason": reason}
        trail.record("call.refused", owner=Owner.POLICY, run=run, tool=call.tool, detail=detail)
        return Tell(f"{reason} {NOT_EXECUTED}")
    return Held("", call.call_key)


def record(
    run: Run, tool: str, call_key: str, args: Json, judgement: Judgement, digest: str, **more: Json
) -> None:
    detail: dict[str, object] = {"call": call_key, "rule": judgement.rule, "policy": digest, **more}
    detail["args"] = masking.for_audit(run, args)
    if judgement.terms:
        detail["needs"] = " and ".join(terms.words for terms in judgement.terms)
    if judgement.error:
        detail["error"] = judgement.error
    if judgement.over_limit:
        detail["reason"] = judgement.over_limit
    trail.record(_ACTIONS[judgement.then], owner=Owner.POLICY, run=run, tool=tool, detail=detail)
    live.run_changed(run.pk)


def _was_let_through(run: Run, call: Begin, own: Effect) -> bool:
    """A retry is not judged again, unless its failure has given its room in a limit back."""
    if (own.run_id, own.digest, own.ruled_rerun) != (run.pk, call.digest, own.reruns):
        return False
    return not (own.status == EffectStatus.FAILED and limits.has_counted(own.pk))


def _is_handed_on(run: Run, call: Begin) -> bool:
    """By a wrapper of the same name, whose own call it is."""
    return bool(call.outer_id and run.effects.filter(pk=call.outer_id, digest=call.digest).exists())


def _first_met(run: Run, earlier: list[Ruling], reviews: list[Review]) -> str:
    """A call keeps the rulebook that it first met. A new call gets the one in force."""
    if earlier:
        return earlier[0].rulebook
    if not reviews:
        return versions.of_run(run).rulebook
    opened_under = reviews[0].rulebook
    if opened_under is None and reviews[0].attempt_id:
        return _rulebook_of(reviews[0].attempt_id)[0]
    return opened_under or ""


def _floor(
    run: Run, call: Begin, earlier: list[Ruling], rerun: int, digest: str, *, is_reviewed: bool
) -> Judgement | None:
    """The verdict on what this call repeats or undoes, which its own cannot fall below."""
    if rerun:
        before = [ruling for ruling in earlier if ruling.rerun < rerun]
        return before[-1].judgement if before else None
    if call.outer_id is None and (undone := run.compensates):
        original = rulebooks.rulings(undone.run_id, undone.call_key)
        return original[-1].judgement if original else None
    if earlier and earlier[0].then == Then.REVIEW and not is_reviewed:
        # Middleware has changed the call since a rule held it.
        return earlier[0].judgement
    allowed = earlier[0] if earlier and earlier[0].then == Then.ALLOW else None
    if (
        allowed
        and not is_reviewed
        and not rulebooks.judge(rulebooks.book(digest), run, call.tool, call.facts)
    ):
        # That rule has opened the agent's gate, for other arguments.
        error = f'These are not the arguments that the rule "{allowed.rule}" allowed.'
        terms = [Terms(rule=allowed.rule)]
        return Judgement(then=Then.REVIEW, rule=allowed.rule, terms=terms, error=error)
    return None


def _rule(
    run: Run,
    call: limits.Call,
    digest: str,
    earlier: list[Ruling],
    rerun: int,
    floor: Judgement | None = None,
    default: Judgement | None = None,
) -> Ruling | None:
    """`default` holds where no rule matches."""
    book = rulebooks.book(digest)
    if not (earlier or floor or default or policy.about(book, run.agent, call.tool)):
        return None
    wanted = (rerun, rulebooks.digest_of(call.tool, call.facts))
    known = next((each for each in earlier if (each.rerun, each.digest) == wanted), None)
    # Other calls may have used up a limit since this one was allowed.
    if known and not policy.limiting(book, known.judgement, call.tool):
        return known
    judgement = stricter(limits.judge(book, run, call) or default, floor)
    if judgement is None or (known and judgement.then == Then.ALLOW):
        return known
    ruling = known or Ruling(
        run=run,
        call_key=call.key,
        rerun=rerun,
        tool=call.tool,
        facts=masking.hide_args(run, call.tool, call.facts),
        digest=wanted[1],
        rulebook=digest,
    )
    ruling.then, ruling.rule = judgement.then, judgement.rule
    ruling.terms = values.plain(judgement.terms)
    ruling.error, ruling.over_limit = masking.hide(run, [judgement.error, judgement.over_limit])
    ruling.save()
    record(run, call.tool, call.key, ruling.facts, judgement, digest)
    return ruling


def _meets(approval: Review, judgement: Judgement) -> bool:
    """An approval satisfies only the rules that it was given under. A grant passes no limit."""
    if approval.grant_id and (judgement.over_limit or judgement.error):
        return False
    return all(is_among(terms, approval.rules) for terms in judgement.terms)


def _use_approval(run: Run, call: Begin, ruling: Ruling) -> bool:
    """Hand-written code asks first and then makes the call itself, under another key."""
    if ruling.approval_id:
        return True
    approved = run.reviews.filter(
        kind=ReviewKind.TOOL_CALL,
        tool=call.tool,
        decision_type__in=APPROVALS,
        used_by=None,
    ).exclude(shape=Shape.RULE)
    reveal = masked_values.of_run(run).reveal
    for review in approved.exclude(call_key__in=run.effects.values("call_key")):
        same = values.canonical(reveal(review.approved_args)) == values.canonical(call.args)
        if same and not review.question.gated_call and _meets(review, ruling.judgement):
            ruling.approval = review
            ruling.save(update_fields=["approval"])
            return True
    return False
