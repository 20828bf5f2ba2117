"""Refusals that hold whatever the agent's own gate does."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock import live
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import approved_arguments, call_history
from interlock.governance.grants import using as grants
from interlock.governance.masks import masked_values, masking
from interlock.governance.reviews import stored_answers
from interlock.governance.rules import rulings
from interlock.models import Attempt, Review, Run, Veto
from interlock.protocol.decisions import DecisionType
from interlock.protocol.interrupts import Question
from interlock.protocol.rules import Then
from interlock.protocol.states import Owner, RunStatus
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Amend, Halt, Tell
from interlock.protocol.wire import Begin
from interlock.runs import lifecycle
from interlock.runs.transitions import lock_run_for

# A model that has asked this often for a rejected call will not stop by itself.
MAX_REPEATS = 3


def check(run: Run, call: Begin, reviews: list[Review]) -> Tell | Amend | Halt | None:
    """A call's own review comes first: of two identical calls, a person may approve just one."""
    refusal: Tell | Amend | None = _forgery(call) or call_history.refusal_at_gate(run, call)
    if reviews and not refusal:
        refusal = approved_arguments.check(run, reviews, call)
    if isinstance(refusal, Tell):
        record(run, call, refusal.text, Owner.EXECUTOR)
    if refusal or reviews:
        return refusal
    veto = _remember(run, call, call.digest)
    return _insisting(veto) or Tell(veto.decision.rejection) if veto else None


@transaction.atomic
def answer(attempt: Attempt, questions: list[Question]) -> dict[str, Json] | Halt:
    """A gated call pauses before it reaches the guard, so rules and repeats are seen to here."""
    run = lock_run_for(attempt)
    if run.status != RunStatus.RUNNING:
        return Halt("The run is being cancelled.")
    for question in questions:
        if not question.call_digest or stored_answers.stored_decision(run.pk, question):
            continue
        if veto := _remember(run, question, question.call_digest):
            if halt := _insisting(veto):
                return halt
            refused = f"{question.tool} was rejected before."
        else:
            ruling = rulings.at_gate(run, question)
            refused = ruling.judgement.denial if ruling and ruling.then == Then.DENY else ""
            if ruling is None or ruling.then == Then.REVIEW:
                grants.in_place_of_card(run, attempt, question)
        if refused and not question.can_refuse:
            reason = f"{refused} Its interrupt allows no refusal."
            lifecycle.cancel_locked(run, owner=Owner.POLICY, actor=None, reason=reason)
            return Halt(reason)
    found: dict[str, Json] = masked_values.of_run(run).reveal(
        stored_answers.to_questions(run.pk, questions)
    )
    return found


def record(run: Run, call: Begin | Question, reason: str, owner: Owner, **more: object) -> None:
    detail = {
        "call": call.call_key,
        "args": masking.hide_args(run, call.tool, call.args),
        "reason": reason,
        **more,
    }
    trail.record("call.refused", owner=owner, run=run, tool=call.tool, detail=detail)
    live.run_changed(run.pk)


def _forgery(call: Begin) -> Tell | None:
    """No card and no rule sees an injected argument, so a model may not supply one."""
    if not call.forged:
        return None
    names = ", ".join(call.forged)
    return Tell(f"The application sets {names}, so leave that out. The tool was not executed.")


@prepared.query
def _rejection(run_id: UUID, digest: str) -> QuerySet[Review]:
    found = Review.objects.filter(run=run_id, call_digest=digest, decision_type=DecisionType.REJECT)
    return found.order_by("created_at")[:1]


def _remember(run: Run, call: Begin | Question, digest: str) -> Veto | None:
    rejection = prepared.first(_rejection(run.pk, digest))
    if rejection is None:
        return None
    veto, is_new = run.vetoes.get_or_create(
        call_key=call.key if isinstance(call, Question) else call.call_key,
        defaults={"rejection": rejection, "repeat": rejection.vetoes.count() + 1},
    )
    if is_new:
        reason = veto.decision.message
        record(run, call, reason, Owner.POLICY, review_id=rejection.pk, repeat=veto.repeat)
    return veto


def _insisting(veto: Veto) -> Halt | None:
    if veto.repeat < MAX_REPEATS:
        return None
    rejection = veto.rejection
    return Halt(
        f"A call of {rejection.tool} was {rejection.verdict} by {rejection.closed_by}, and the "
        f"model asked for it {MAX_REPEATS} more times.",
        Owner.POLICY,
    )
