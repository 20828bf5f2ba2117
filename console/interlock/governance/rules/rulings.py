"""Applies the rules to a call, at the agent's own gate and again at the guard."""

from uuid import UUID

from django.db.models import QuerySet

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.masks import masked_values, masking
from interlock.governance.rules import rulebooks
from interlock.models import Attempt, Effect, Review, Ruling, Run
from interlock.policy import rules as policy
from interlock.protocol import values
from interlock.protocol.decisions import NOT_EXECUTED, DecisionType
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.rules import Judgement, Terms, Then, is_among, stricter
from interlock.protocol.states import Owner, ReviewKind
from interlock.protocol.values import Json
from interlock.protocol.wire import Begin, Held, Proposed, Tell

_ACTIONS = {Then.ALLOW: "policy.allowed", Then.REVIEW: "policy.held", Then.DENY: "policy.denied"}


@prepared.query
def _rulebook_of(attempt_id: UUID) -> QuerySet[Attempt, str]:
    return Attempt.objects.filter(pk=attempt_id).values_list("rulebook", flat=True)


def at_gate(run: Run, attempt: Attempt, question: Question) -> Ruling | None:
    earlier = rulebooks.rulings(run.pk, question.key)
    digest = earlier[0].rulebook if earlier else attempt.rulebook
    return _rule(run, question.key, question.tool, question.facts, digest, earlier, rerun=0)


def on_proposal(run: Run, attempt: Attempt, call: Proposed, facts: Json) -> Ruling | None:
    """For a call that will not come to the guard."""
    earlier = rulebooks.rulings(run.pk, call.key)
    digest = earlier[0].rulebook if earlier else attempt.rulebook
    return _rule(run, call.key, call.tool, facts, digest, earlier, rerun=0)


def at_guard(
    run: Run, attempt: Attempt, call: Begin, own: Effect | None, reviews: list[Review]
) -> Tell | Held | None:
    """The guard has already seen to it that a call with `reviews` has the approved arguments."""
    rerun = own.reruns if own else 0
    if own and own.run_id == run.pk and own.digest == call.digest and own.ruled_rerun == rerun:
        return None
    if call.outer_id and run.effects.filter(pk=call.outer_id, digest=call.digest).exists():
        # A wrapper of the same name hands its own call on.
        return None
    earlier = rulebooks.rulings(run.pk, call.call_key)
    now = [ruling for ruling in earlier if ruling.rerun == rerun]
    approvals = [review for review in reviews if review.rerun == rerun]
    digest = attempt.rulebook
    if now or approvals:
        digest = now[0].rulebook if now else _rulebook_of(approvals[0].attempt_id)[0]
    ruling = next((ruling for ruling in now if ruling.then == Then.DENY), None)
    floor = _floor(run, call, earlier, rerun, digest, is_reviewed=bool(approvals))
    if approvals and (edit_met := approvals[-1].edit_rulebook):
        floor = stricter(
            floor, rulebooks.judge(rulebooks.book(edit_met), run, call.tool, call.facts)
        )
    ruling = ruling or _rule(run, call.call_key, call.tool, call.facts, digest, now, rerun, floor)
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
    trail.record(_ACTIONS[judgement.then], owner=Owner.POLICY, run=run, tool=tool, detail=detail)
    live.run_changed(run.pk)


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
    call_key: str,
    tool: str,
    facts: Json,
    digest: str,
    earlier: list[Ruling],
    rerun: int,
    floor: Judgement | None = None,
) -> Ruling | None:
    book = rulebooks.book(digest)
    if not (earlier or floor or policy.about(book, run.agent, tool)):
        return None
    wanted = (rerun, rulebooks.digest_of(tool, facts))
    if known := next((each for each in earlier if (each.rerun, each.digest) == wanted), None):
        return known
    judgement = stricter(rulebooks.judge(book, run, tool, facts), floor)
    if judgement is None:
        return None
    ruling = Ruling.objects.create(
        run=run,
        call_key=call_key,
        rerun=rerun,
        tool=tool,
        facts=masking.hide_args(run, tool, facts),
        digest=wanted[1],
        rulebook=digest,
        then=judgement.then,
        rule=judgement.rule,
        terms=values.plain(judgement.terms),
        error=masking.hide(run, judgement.error),
    )
    record(run, tool, call_key, ruling.facts, judgement, digest)
    return ruling


def _meets(approval: Review, judgement: Judgement) -> bool:
    """An approval satisfies only the rules that it was given under."""
    return all(is_among(terms, approval.rules) for terms in judgement.terms)


def _use_approval(run: Run, call: Begin, ruling: Ruling) -> bool:
    """Hand-written code asks first and then makes the call itself, under another key."""
    if ruling.approval_id:
        return True
    approved = run.reviews.filter(
        kind=ReviewKind.TOOL_CALL,
        tool=call.tool,
        decision_type__in=[DecisionType.APPROVE, DecisionType.EDIT],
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
