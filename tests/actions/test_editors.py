"""An edit is put down to the person who made it, whoever approves it."""

import pytest

from interlock.actions import deadlines, reviews
from interlock.protocol.errors import Conflict
from interlock.queries.reviews import list_reviews
from tests.actions.test_rules import pass_deadline, waiting

ONE = 'then = "review"'
TWO = 'then = "review"\napprovals = 2'


def act(people, review, *steps):
    """Each step is a name, and then a decision's type or the amount of an edit."""
    for name, what in steps:
        is_edit = isinstance(what, int)
        body = {"type": "edit", "args": {"amount": what}} if is_edit else {"type": what}
        review = reviews.decide(
            person=getattr(people, name), review_id=review.pk, body=body, version=review.version
        )
    return review


@pytest.mark.parametrize(
    ("rule", "steps", "editor", "words"),
    [
        ("", [], None, "pending"),
        ("", [("rosa", "approve")], None, "approved by rosa"),
        ("", [("rosa", "reject")], None, "rejected by rosa"),
        ("", [("rosa", 5)], "rosa", "edited and approved by rosa"),
        (ONE, [("rosa", 5)], "rosa", "edited and approved by rosa"),
        (TWO, [("rosa", 5)], "rosa", "edited by rosa"),
        (TWO, [("rosa", 5), ("remy", "approve")], "rosa", "edited by rosa and approved by remy"),
        (TWO, [("rosa", 5), ("remy", 5)], "rosa", "edited by rosa and approved by remy"),
        (TWO, [("rosa", 5), ("remy", "reject")], "rosa", "edited by rosa and rejected by remy"),
        (
            TWO,
            [("rosa", 5), ("remy", 6), ("rosa", "approve")],
            "remy",
            "edited by rosa and remy, and approved by rosa",
        ),
    ],
)
def test_a_review_says_who_edited_and_who_decided(people, rule, steps, editor, words):
    review = act(people, waiting(people, rule), *steps)
    assert (review.edited_by, review.outcome_words) == (editor, words)


def test_an_edit_that_expires_keeps_its_editor(people):
    review = act(people, waiting(people, TWO + '\nexpires_after = "1h"'), ("rosa", 5))
    pass_deadline(review)
    deadlines.enforce()
    review.refresh_from_db()
    assert review.outcome_words == 'edited by rosa and expired under the rule "the rule"'


def test_a_late_decision_is_told_who_edited_and_who_approved(people):
    review = act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    with pytest.raises(Conflict, match="already edited by rosa and approved by remy"):
        act(people, review, ("ana", "approve"))


def test_a_list_reads_all_its_editors_in_one_query(people, django_assert_num_queries):
    for _ in range(3):
        act(people, waiting(people, TWO), ("rosa", 5), ("remy", "approve"))
    with django_assert_num_queries(2):
        assert [review.edited_by for review in list_reviews(people.otto)] == ["rosa"] * 3
