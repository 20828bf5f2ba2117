"""Lets a grant approve a call in place of a card. The caller holds the run's lock.

Each use is stored as a review that is already approved. So the guard holds the call to its
arguments, and a run that starts again finds the answer, as with any other approval.
"""

from uuid import UUID

from django.db.models import QuerySet

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.database import prepared
from interlock.governance.calls import call_history
from interlock.governance.grants import conditions
from interlock.governance.masks import masked_values
from interlock.governance.reviews import cards
from interlock.governance.rules import rulings, versions
from interlock.models import Attempt, Effect, Grant, OutsideCall, Review, Run, Showing
from interlock.protocol import values
from interlock.protocol.decisions import NOT_EXECUTED, Decision, DecisionType
from interlock.protocol.interrupts import Question
from interlock.protocol.states import EffectKind, EffectStatus, Owner, ReviewStatus, Role
from interlock.protocol.verdicts import Held, Tell
from interlock.protocol.wire import Begin


@prepared.query
def _grants(run_id: UUID, tool: str) -> QuerySet[Grant]:
    found = Grant.objects.filter(run=run_id, tool=tool, revoked_by="")
    return found.select_related("granter", "review").order_by("created_at")


def in_place_of_card(run: Run, attempt: Attempt | None, question: Question) -> bool:
    """Whether a grant has approved the call."""
    grants = _grants(run.pk, values.storable(question.tool))
    if not grants:
        return False
    review = cards.draft(run, attempt, question)
    grant = next((each for each in grants if _covers(each, review)), None)
    if grant:
        review.save()
        _use(grant, review)
    return grant is not None


def on_open_cards(grant: Grant) -> None:
    """For the calls that the model proposed together with the approved one, and after it."""
    pending = grant.run.reviews.filter(status=ReviewStatus.PENDING, tool=grant.tool)
    for review in pending.filter(created_at__gte=grant.review.created_at).order_by("created_at"):
        is_overdue = review.expires_at and review.expires_at <= grant.run.locked_at
        if not is_overdue and _covers(grant, review):
            _use(grant, review)
            # Clients answer a batch by position, which this card has just left.
            shown = Showing.objects.filter(review__run=grant.run)
            shown.filter(review__interrupt_id=review.interrupt_id).delete()
            live.run_changed(review.run_id, inbox=True)


def at_guard(
    run: Run, attempt: Attempt | None, call: Begin, own: Effect | None, reviews: list[Review]
) -> Tell | Held | None:
    """What the rules say, with the grants taken into account."""
    verdict = rulings.at_guard(run, call, own, reviews)
    if verdict is None:
        return None if own else if_ended(run, attempt, call, reviews)
    if isinstance(verdict, Held) and in_place_of_card(
        run, attempt, call.question(DecisionType.APPROVE.value)
    ):
        return None
    return verdict


def if_ended(
    run: Run, attempt: Attempt | None, call: Begin, reviews: list[Review]
) -> Tell | Held | None:
    """Holds a call that has not started, if the grant that covered it no longer stands."""
    if not reviews and call.proposal and call.proposal.key != call.call_key:
        # Hand-written code has asked about it under the proposal's key.
        reviews = call_history.standing_reviews(run, call.proposal.key)
    grant = reviews[-1].grant if reviews and reviews[-1].grant_id else None
    if grant is None or _still_holds(grant, run, call):
        return None
    if call_history.effect_of(run.thread_id, call.call_key):
        return None
    if in_place_of_card(run, attempt, call.question(DecisionType.APPROVE.value)):
        return None
    if not call.can_pause:
        return Tell(f"The grant that covered this call has ended. {NOT_EXECUTED}")
    return Held("", call.call_key)


def argument_names(review: Review) -> set[str]:
    return {*(review.latest_args or ()), *(review.schema or {}).get("properties", ())}


def _still_holds(grant: Grant, run: Run, call: Begin) -> bool:
    """A call may wait long between its gate and its start, as for the card beside it."""
    has_ended = grant.revoked_by or grant.expires_at <= run.locked_at
    is_reviewer = access.holds(grant.granter, Role.REVIEWER)
    return is_reviewer and not has_ended and call.kind != EffectKind.IRREVERSIBLE


def _covers(grant: Grant, review: Review) -> bool:
    run = grant.run = review.run
    if grant.status_at(run.locked_at) != "active" or conditions.obstacle(review, grant.granter):
        return False
    if any(t.require_reason for t in review.rules) and not grant.review.decision_message.strip():
        return False
    is_edited = review.decision_args is not None
    if is_edited or versions.is_irreversible(run, review.tool):
        return False
    if run.reviews.filter(call_digest=review.call_digest, decision_type=DecisionType.REJECT):
        return False
    twins = call_history.identical(run.thread_id, review.call_digest)
    if any(twin.status == EffectStatus.UNKNOWN for twin in twins):
        return False
    return _is_the_same_tool(grant.review, review) and _has_pinned_arguments(grant, review)


def _is_the_same_tool(approved: Review, review: Review) -> bool:
    """Two MCP servers may use one name for a tool, and a server may change what its tool does."""
    if not review.run.is_outside:
        return True
    calls = OutsideCall.objects.filter(pk__in=[approved.call_key, review.call_key])
    return len(set(calls.values_list("server", "definition"))) == 1


def _has_pinned_arguments(grant: Grant, review: Review) -> bool:
    # A name that the approved call did not know could be an alias of a pinned argument.
    if grant.pinned and not set(review.args or ()) <= argument_names(grant.review):
        return False
    reveal = masked_values.of_thread(review.run.thread_id).reveal
    approved, wanted = (
        {
            name: value
            for name, value in reveal(each.latest_args or {}).items()
            if name in grant.pinned
        }
        for each in (grant.review, review)
    )
    return values.canonical(approved) == values.canonical(wanted)


def _use(grant: Grant, review: Review) -> None:
    granter, run = grant.granter, review.run
    grant.used += 1
    grant.save(update_fields=["used"])
    review.grant = grant
    review.save(update_fields=["grant"])
    if review.terms:
        places = list(range(len(review.terms)))
        review.votes.create(person=granter, version=review.version, edited=False, counts_for=places)
    cards.store(review, ReviewStatus.DECIDED, Decision(DecisionType.APPROVE), granter.username)
    detail: dict[str, object] = {
        "grant_id": grant.pk,
        "granted_by": granter.username,
        "review_id": review.pk,
        "call": review.call_key,
        "args": review.args,
        "rules": [terms.rule for terms in review.rules],
    }
    trail.record(
        "grant.used",
        owner=Owner.POLICY,
        actor=granter.username,
        run=run,
        tool=review.tool,
        detail=detail,
    )
    live.run_changed(run.pk)
