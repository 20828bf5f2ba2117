"""Notes, comments and handovers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from interlock.accounts.people import create_token
from interlock.governance.calls import guard
from interlock.governance.discussions import comments, handovers
from interlock.governance.masks import masking
from interlock.governance.reviews import deciding, review_list
from interlock.models import AuditEntry, Comment, Delivery, Person
from interlock.notifications import outbox
from interlock.notifications.contents import Needless, compose
from interlock.notifications.senders import webhook, wording
from interlock.policy import destinations
from interlock.protocol.endings import Failed, Paused
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.rules import Terms
from interlock.runs import retention
from interlock.web.presenters import timeline_steps
from tests.support import rows, store_tables
from tests.web.test_cards import HTMX, send

CARD = "4242987612345555"


def waiting(people, *terms, question=None):
    [review] = rows.waiting(people.otto, question or rows.call())
    review.set_terms(list(terms))
    review.save()
    return review


def decide(person, review, type="approve", **more):
    return deciding.decide(person=person, review_id=review.pk, body={"type": type, **more})


def hand(person, review, to, **more):
    return handovers.hand_over(person=person, review_id=review.pk, to=to, **more)


def say(person, review, text):
    return comments.add(person=person, review_id=review.pk, text=text)


def mine(person):
    return list(review_list.inbox(person, show="mine"))


def entries(action):
    return list(AuditEntry.objects.filter(action=action).order_by("seq"))


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"type": "noted"}, ""),
        ({"type": "edit", "arg-0": "7"}, ""),
        ({"type": "respond", "message": "Paid"}, "Paid"),
        ({"type": "reject", "message": "Too much"}, "Too much"),
        ({"type": "respond", "value": "Oslo", "format": "text"}, ""),
    ],
)
def test_a_note_goes_to_the_record_once_and_not_to_the_agent(client, people, form, message):
    review = waiting(people, question=rows.question() if "value" in form else None)
    client.force_login(people.rosa)
    for _ in range(2):
        assert send(client, review, form | {"note": "Per <Dana>"}).status_code == 200
    assert send(client, review, form | {"note": "Another"}).status_code == 409
    review.refresh_from_db()
    assert (review.decision.message, "Dana" in repr(review.decision)) == (message, False)
    [entry] = entries("review.decided")
    assert timeline_steps.remark(entry).endswith("Note: Per <Dana>")
    assert client.get(f"/?review={review.pk}").text.count('"text">Per &lt;Dana&gt;') == 1


def test_a_note_is_kept_with_a_vote_and_not_with_a_refused_decision(people):
    review = waiting(people, Terms(rule="two", approvals=2, require_reason=True))
    with pytest.raises(Invalid, match="asks for your reason"):
        decide(people.rosa, review, note="Is no reason")
    decide(people.rosa, review, message="Fine", note="Checked")
    assert list(Comment.objects.values_list("text", "decision")) == [("Checked", "approve")]
    assert entries("review.voted")[0].detail["note"] == "Checked"


@pytest.mark.parametrize("text", [" ", "x" * 4001, "a\0b", "\ud800", 5])
def test_a_bad_comment_is_refused(people, text):
    with pytest.raises(Invalid):
        say(people.rosa, waiting(people), text)
    assert entries("review.commented") == []


def test_a_card_takes_only_so_many_comments(people, monkeypatch):
    monkeypatch.setattr(comments, "MOST", 1)
    review = waiting(people)
    say(people.rosa, review, "One")
    with pytest.raises(Conflict, match="no more"):
        say(people.rosa, review, "Two")
    assert decide(people.rosa, review, note="Still").status == "decided"


def test_a_comment_form_acts_once_and_a_requester_reads_and_answers_it(client, people):
    [review] = rows.waiting(people.quinn)
    client.force_login(people.rosa)
    form = {"text": "What for?", "form_key": "k"}
    for _ in range(2):
        assert client.post(f"/reviews/{review.pk}/comments", form, headers=HTMX).status_code == 204
    say(people.quinn, review, "Rent")
    found = comments.list_comments(people.quinn, review.pk)
    assert [(each.author, each.text) for each in found] == [
        ("rosa", "What for?"),
        ("quinn", "Rent"),
    ]
    assert [entry.detail["comment"] for entry in entries("review.commented")] == [
        "What for?",
        "Rent",
    ]


def test_a_masked_value_is_hidden_whether_it_is_pasted_before_or_after_it_is_known(people):
    rows.set_policy('[tools.transfer]\nmask = ["card"]')
    review = rows.end(rows.running(people.otto), Paused([rows.call()])).reviews.get()
    say(people.rosa, review, f"Is it {CARD}?")
    masking.hide_args(review.run, "transfer", {"card": CARD})
    say(people.rosa, review, f"It is {CARD}.")
    decide(people.rosa, review, note=f"Paid from {CARD}")
    texts = list(Comment.objects.values_list("text", flat=True))
    assert [text[:5] for text in texts] == ["Is it", "It is", "Paid "]
    assert CARD not in repr([texts, list(AuditEntry.objects.values_list("detail"))])


def test_pruning_takes_comments_and_leaves_notes(people):
    store_tables.create()
    review = waiting(people)
    decide(people.rosa, review, note="Stays")
    say(people.remy, review, "Goes")
    retention.forget_conversation(review.run.thread_id)
    assert [each.text for each in Comment.objects.all()] == ["Stays"]
    with pytest.raises(Conflict, match="pruned"):
        say(people.remy, review, "Late")


def test_a_card_is_handed_over_taken_and_given_back_and_anybody_still_decides(people):
    review = waiting(people)
    for _ in range(2):
        hand(people.rosa, review, "Remy")
    assert (mine(people.remy), mine(people.rosa)) == ([review], [])
    assert review_list.people_involved() == {people.remy.pk}
    hand(people.rosa, review, "rosa")
    hand(people.rosa, review, "")
    assert mine(people.rosa) == []
    hand(people.otto, review, "remy")
    assert [timeline_steps.headline(entry) for entry in AuditEntry.objects.order_by("seq")][
        -4:
    ] == [
        "rosa handed the review of transfer to remy",
        "rosa took the review of transfer",
        "rosa gave the review of transfer back to everybody",
        "otto handed the review of transfer to remy",
    ]
    assert decide(people.rosa, review).status == "decided"
    assert mine(people.remy) == []
    with pytest.raises(Conflict, match="approved by rosa"):
        hand(people.remy, review, "remy")


def test_it_goes_only_to_somebody_who_may_decide_and_has_not_voted(people):
    Person.objects.filter(username__in=["rosa", "remy"]).update(groups=["finance"])
    people.rosa.refresh_from_db()
    review = waiting(people, Terms(rule="two", approvals=2, group="finance"))
    hand(people.rosa, review, "rosa")
    decide(people.rosa, review)
    assert handovers.stored(review_list.get_review(people.rosa, review.pk)) is None
    assert handovers.candidates(people.rosa, review.pk) == [people.remy]
    refused = {"rosa": "voted", "ana": "finance", "otto": "role", "no\0body": "No active"}
    for name, why in refused.items():
        with pytest.raises(Invalid, match=why):
            hand(people.rosa, review, name)
    hand(people.ana, review, "remy")
    with pytest.raises(Forbidden):
        decide(people.ana, review)


def test_a_holder_who_loses_the_role_no_longer_has_it(client, people):
    review = waiting(people)
    hand(people.rosa, review, "remy")
    client.force_login(people.rosa)
    assert "with remy</span>" in client.get("/").text
    Person.objects.filter(username="remy").update(roles=["requester"])
    people.remy.refresh_from_db()
    page = client.get("/").text
    assert ("with remy</span>" in page, "remy, who may no longer decide" in page) == (False, True)
    assert mine(people.remy) == []
    assert handovers.holder_name(hand(people.rosa, review, "rosa", seen="")) == "rosa"


def test_of_two_who_take_a_card_at_once_one_is_told(committed):
    review, together = waiting(committed), threading.Barrier(2)

    def take(person):
        together.wait()
        try:
            return handovers.holder_name(hand(person, review, person.username, seen=""))
        except Conflict as error:
            return error.message
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        won, told = sorted(pool.map(take, [committed.rosa, committed.remy]), key=len)
    assert f"is now with {won}" in told
    assert len(entries("review.taken")) == 1


def test_an_unknown_outcome_goes_to_an_operator_and_takes_a_note(people):
    attempt = rows.running(people.otto)
    guard.begin(attempt, rows.begin())
    review = rows.end(attempt, Failed("Boom.")).reviews.get()
    assert handovers.candidates(people.rosa, review.pk) == [people.ana, people.otto]
    hand(people.rosa, review, "otto")
    assert "handed the review" in timeline_steps.headline(entries("review.handed_over")[0])
    decide(people.otto, review, "happened", note="Seen at the bank")
    assert entries("review.decided")[0].detail["note"] == "Seen at the bank"


def test_the_colleague_is_mailed_and_other_destinations_hear_only_if_they_ask(people):
    hook = {"webhook": "https://example.com/", "secret": "INTERLOCK_NOTIFY_S"}
    mail, _, _, asking = every = destinations.read(
        [
            {"name": "deciders", "email": "deciders"},
            {"name": "list", "email": ["ops@example.com"]},
            {"name": "old", **hook},
            {"name": "asking", "event": "review.handed_over", **hook},
        ]
    )
    review = waiting(people)
    outbox.publish(["billing"], every)
    for name in "rosa", "remy", "ana":
        Person.objects.filter(username=name).update(email=f"{name}@example.com")
    hand(people.rosa, review, "rosa")
    hand(people.rosa, review, "remy")
    to_hook, to_remy = Delivery.objects.order_by("destination")
    notice = compose(to_remy, mail, "")
    assert (notice.address, wording.title(notice)) == (
        "remy@example.com",
        "Handed to remy: billing asks to run transfer",
    )
    assert "Handed over by: rosa" in wording.body(notice)

    hand(people.remy, review, "")
    with pytest.raises(Needless):
        compose(to_remy, mail, "")
    data = webhook._payload(compose(to_hook, asking, ""))["data"]
    assert (data["handed_to"], data["handed_by"], Delivery.objects.count()) == ("remy", "rosa", 2)


def test_the_api_has_it_all(client, people):
    review, headers = waiting(people), {"x-api-key": create_token("rosa")}
    waiting(people)

    def get(path):
        return client.get(f"/api/v1/{path}", headers=headers).json()["items"]

    def post(what, body, **more):
        path = f"/api/v1/reviews/{review.pk}/{what}"
        return client.post(path, body, "application/json", headers=headers | more)

    assert get(f"reviews/{review.pk}/deciders") == ["ana", "remy", "rosa"]
    assert post("handover", {"to": "rosa", "handed_to": None}).json()["handed_to"] == "rosa"
    assert post("handover", {"to": "remy", "handed_to": None}).status_code == 409
    assert post("handover", {}).status_code == 422
    assert [each["id"] for each in get("reviews?mine=true")] == [str(review.pk)]
    for _ in range(2):
        assert post("comments", {"text": "Hm"}, **{"idempotency-key": "k"}).status_code == 201
    assert post("decision", {"type": "approve", "note": "Fine"}).json()["handed_to"] is None
    said = [(each["text"], each["decision"]) for each in get(f"reviews/{review.pk}/comments")]
    assert said == [("Hm", None), ("Fine", "approve")]
