"""Stored decisions, as the answers that a graph is resumed with."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from interlock.database import prepared
from interlock.governance.calls import approved_arguments
from interlock.governance.rules import rulebooks
from interlock.models import Attempt, Review, Run, Veto
from interlock.protocol import interrupts
from interlock.protocol.decisions import APPROVALS, Decision, DecisionType
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.rules import Then
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json


def to_pause(attempt: Attempt) -> dict[str, Json]:
    """For the interrupts on which this attempt paused, and for those that a tool asked before."""
    latest = {
        (r.interrupt_id, r.position): r for r in _answerable(attempt.run_id, attempt.revision)
    }
    return _by_interrupt((latest[key].question, latest[key].decision) for key in sorted(latest))


def to_questions(run_id: UUID, questions: list[Question]) -> dict[str, Json]:
    """For interrupts that the graph raises again: after a crash, or from a retry's second try."""
    return _by_interrupt((question, stored_decision(run_id, question)) for question in questions)


def stored_decision(run_id: UUID, question: Question) -> Decision | None:
    if question.shape == Shape.BREAKPOINT or question.problem:
        return None
    same = [
        review
        for review in _decided(run_id, question.kind.value, question.digest)
        if (
            review.call_key == question.gated_call
            if question.gated_call
            else (review.interrupt_id, review.position)
            == (question.interrupt_id, question.position)
        )
    ]
    stored = prepared.first(same) or prepared.first(_veto(run_id, question.key))
    decision = stored.decision if stored else _by_rule(run_id, question)
    decision = decision or _approved_before_the_gate(run_id, question)
    if decision is None or decision.type in question.allowed:
        return decision
    # The gate does not offer this decision. A refusal still stands where the guard enforces it.
    return decision if question.gated_call and not decision.lets_it_run else None


def _by_rule(run_id: UUID, question: Question) -> Decision | None:
    ruling = rulebooks.ruling_on(run_id, question)
    if ruling is None or ruling.then == Then.REVIEW:
        return None
    if ruling.then == Then.DENY:
        return Decision(DecisionType.REJECT, ruling.judgement.denial)
    return _yes(question)


def _approved_before_the_gate(run_id: UUID, question: Question) -> Decision | None:
    """A rule's review comes before the project's own middleware, and so before a gate inside it."""
    if question.shape != Shape.PER_CALL or not question.call_key:
        return None
    for review in _approved_for_a_rule(run_id, question.call_key):
        if approved_arguments.are_the_same(review.run, review.approved_args, question.args):
            return _yes(question)
    return None


def _yes(question: Question) -> Decision:
    if DecisionType.APPROVE in question.allowed:
        return Decision(DecisionType.APPROVE)
    return Decision(DecisionType.EDIT, args=question.args)


def passed_breakpoints(run: Run) -> frozenset[str]:
    return frozenset(_passed(run.pk))


@prepared.query
def _passed(run_id: UUID) -> QuerySet[Review, str]:
    found = Review.objects.filter(run=run_id, kind=ReviewKind.BREAKPOINT)
    return found.filter(decision_type=DecisionType.APPROVE).values_list("interrupt_id", flat=True)


@prepared.query
def _answerable(run_id: UUID, revision: str) -> QuerySet[Review]:
    found = Review.objects.filter(run=run_id, attempt__revision=revision)
    return found.exclude(shape__in=[Shape.BREAKPOINT, Shape.RULE, Shape.HELD]).order_by(
        "created_at"
    )


@prepared.query
def _decided(run_id: UUID, kind: str, digest: str) -> QuerySet[Review]:
    found = Review.objects.filter(run=run_id, kind=kind, digest=digest)
    return found.exclude(decision_type="").exclude(shape=Shape.RULE).order_by("-created_at")


@prepared.query
def _approved_for_a_rule(run_id: UUID, call_key: str) -> QuerySet[Review]:
    found = Review.objects.filter(run=run_id, call_key=call_key, shape=Shape.RULE)
    return found.filter(decision_type__in=APPROVALS)


@prepared.query
def _veto(run_id: UUID, call_key: str) -> QuerySet[Veto]:
    return Veto.objects.filter(run=run_id, call_key=call_key)


def _by_interrupt(pairs: Iterable[tuple[Question, Decision | None]]) -> dict[str, Json]:
    decided: dict[str, list[tuple[Question, Decision]]] = defaultdict(list)
    for question, decision in pairs:
        if decision is not None:
            decided[question.interrupt_id].append((question, decision))
    return {
        interrupt_id: interrupts.answer(group)
        for interrupt_id, group in decided.items()
        if len(group) == group[0][0].of
    }
