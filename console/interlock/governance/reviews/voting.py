"""Counts approvals towards a review's rules. The caller holds the run's lock."""

import dataclasses
from datetime import datetime

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.governance.masks import masking
from interlock.governance.reviews import cards
from interlock.governance.rules import rulebooks, rulings
from interlock.models import Person, Review
from interlock.models.reviews import BY_RULE
from interlock.notifications import outbox
from interlock.protocol import origins, values
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.rules import Judgement, Then, is_among
from interlock.protocol.states import Owner
from interlock.protocol.values import Json


def cast(person: Person, review: Review, decision: Decision, now: datetime, **how: Json) -> None:
    """Closes the review once that is due. A refusal by anybody who may decide ends it."""
    if any(vote.person_id == person.pk for vote in rulebooks.votes(review)):
        raise Conflict("You have already voted on this review. It waits for somebody else.")
    is_edit = decision.type == DecisionType.EDIT
    changes = is_edit and values.canonical(decision.args) != values.canonical(review.open_args)
    unmet = [terms for terms, votes in rulebooks.tally(review) if len(votes) < terms.approvals]
    if changes and unmet and not any(access.counts_for(person, review, terms) for terms in unmet):
        raise Forbidden(f'Only those who count for the rule "{unmet[0].rule}" may edit this now.')
    if changes and (denial := _judge_edit(person, review, decision, now)):
        refusal = Decision(DecisionType.REJECT, denial.denial)
        closer = f'{BY_RULE}"{denial.rule}"'
        how |= _edit_by(person)
        cards.close(review, refusal, owner=Owner.POLICY, actor=None, closed_by=closer, **how)
        return
    asking = next((terms for terms in review.rules if terms.require_reason), None)
    if asking and not decision.message.strip():
        raise Invalid.at({"message": f'The rule "{asking.rule}" asks for your reason.'})
    if review.terms and decision.lets_it_run:
        if not _vote(person, review, decision, changes=changes, **how):
            if changes:
                outbox.review_opened(review)
            return
        if review.decision_args is not None:
            decision = Decision(DecisionType.EDIT, decision.message, review.decision_args)
        how["approvers"] = [vote.person.username for vote in rulebooks.votes(review)]
    cards.close(review, decision, owner=Owner.HUMAN, actor=person.username, **how)


def _edit_by(person: Person) -> dict[str, Json]:
    """For policy's entries about an edit. If it is denied, they are its only record."""
    return {"edited_by": person.username, **origins.current()}


def _judge_edit(person: Person, review: Review, edit: Decision, now: datetime) -> Judgement | None:
    """Returns a denial. Another verdict can only add to what the review needs."""
    judgement, digest = rulebooks.judge_edit(review, edit.args)
    if digest != review.edit_rulebook:
        review.edit_rulebook = digest
        review.save(update_fields=["edit_rulebook"])
    if judgement is None:
        return None
    if judgement.error and not review.rule_error:
        # The edit itself would be the review that such a call is sent to.
        raise Invalid.at({"args": masking.hide(review.run, judgement.error)})
    run, key = review.run, review.question.key
    args = masking.hide(run, edit.args)
    if judgement.then != Then.ALLOW:
        rulings.record(run, review.tool, key, args, judgement, digest, **_edit_by(person))
    if judgement.then == Then.DENY:
        return judgement
    since = (now - review.created_at).total_seconds()
    added = [terms for terms in judgement.terms if not is_among(terms, review.rules)]
    review.set_terms([*review.rules, *(dataclasses.replace(t, since=since) for t in added)])
    review.rule_error = masking.hide(run, judgement.error) or review.rule_error
    return None


def _vote(
    person: Person, review: Review, decision: Decision, *, changes: bool, **how: Json
) -> bool:
    """Whether every rule now has its approvals."""
    counts_for = [
        n for n, each in enumerate(review.rules) if access.counts_for(person, review, each)
    ]
    if changes:
        review.decision_args = masking.hide(review.run, decision.args)
        # Otherwise the edit closes it, and no earlier vote is lost.
        suffices = len(counts_for) == len(review.terms) and all(
            t.approvals == 1 for t in review.rules
        )
        review.version += not suffices or review.votes.exists()
        review.save()
    vote = review.votes.create(
        person=person,
        version=review.version,
        edited=changes,
        counts_for=counts_for,
        message=masking.hide(review.run, decision.message),
    )
    tally = rulebooks.tally(review)
    missing = max(terms.approvals - len(votes) for terms, votes in tally)
    made = DecisionType.EDIT if changes else DecisionType.APPROVE
    detail = {
        "review_id": review.pk,
        "call": review.call_key,
        "version": review.version,
        "type": made,
        "message": vote.message or None,
        "args": review.open_args,
        "still_needed": max(missing, 0),
        **how,
    }
    trail.record(
        "review.voted",
        owner=Owner.HUMAN,
        actor=person.username,
        run=review.run,
        tool=review.tool,
        decision=made.value,
        detail=detail,
    )
    live.run_changed(review.run_id, inbox=True)
    return missing <= 0
