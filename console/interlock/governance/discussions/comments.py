"""Comments on a card, and the notes that come with decisions."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.governance.masks import masked_values, masking
from interlock.governance.reviews import review_list
from interlock.models import Comment, Person, Review
from interlock.protocol import values
from interlock.protocol.decisions import Decision
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.runs.transitions import lock_run

# A card shows all its comments, and so does each push of it.
LONGEST = 4000
MOST = 200


def list_comments(person: Person, review_id: UUID) -> QuerySet[Comment]:
    return Comment.objects.filter(review=review_list.get_review(person, review_id))


@transaction.atomic
def add(*, person: Person, review_id: UUID, text: Json) -> Comment:
    """A closed card takes one too, since it may close while somebody is writing."""
    review = review_list.get_review(person, review_id)
    access.require(access.may_comment(person, review.run), "an auditor only reads comments")
    said = checked("text", text)
    if not said:
        raise Invalid.at({"text": "Write a comment first."})
    # Under this lock, the thread learns no secret and is not pruned.
    run = lock_run(review.run_id)
    if run.thread.pruned_at:
        raise Conflict(f"This card's thread was {run.thread.fate}, so it takes no more comments.")
    if review.comments.count() >= MOST:
        raise Conflict(f"This card has {MOST} comments, and takes no more.")
    comment = review.comments.create(author=person.username, text=masking.hide(run, said))
    detail = {
        "review_id": review.pk,
        "kind": review.kind,
        "call": review.call_key,
        "comment": masking.for_audit(run, comment.text),
    }
    trail.record(
        "review.commented",
        owner=Owner.HUMAN,
        actor=person.username,
        run=run,
        tool=review.tool,
        detail=detail,
    )
    live.run_changed(run.pk, inbox=True)
    return comment


def add_note(person: Person, review: Review, decision: Decision, note: str) -> dict[str, Json]:
    """Returns what it adds to the decision's audit entry. The caller holds the run's lock."""
    text = masking.hide(review.run, note)
    review.comments.create(author=person.username, text=text, decision=decision.type.value)
    return {"note": masking.for_audit(review.run, text)}


def has_noted(person: Person, review: Review, note: str) -> bool:
    text = masked_values.of_run(review.run).hide(note)
    return review.comments.filter(author=person.username, text=text).exclude(decision="").exists()


def checked(field: str, text: Json) -> str:
    """Empty if nothing was written."""
    if not isinstance(text, str | None):
        raise Invalid.at({field: "This must be text."})
    said = (text or "").replace("\r\n", "\n").strip()
    if len(said) > LONGEST:
        raise Invalid.at({field: f"Write at most {LONGEST:,} characters. This has {len(said):,}."})
    try:
        values.check(said, allow_nul=False)
    except Invalid as error:
        raise Invalid.at({field: error.message}) from None
    return said
