"""Decisions and finished runs, as events for those who name them."""

from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from interlock.governance.calls import refusals
from interlock.governance.reviews import expiry
from interlock.governance.reviews.deciding import decide
from interlock.models import Delivery, Person, Review
from interlock.notifications import outbox
from interlock.notifications.contents import compose
from interlock.notifications.senders import wording
from interlock.notifications.senders.sending import Sender
from interlock.policy import reading
from interlock.protocol.endings import Failed, Paused, Succeeded
from interlock.runs import lifecycle
from tests.support import receivers, rows

HOOK = 'webhook = "INTERLOCK_NOTIFY_URL"\nsecret = "INTERLOCK_NOTIFY_SECRET"'
MAIL = 'email = "deciders"'
RULE = '[[rules]]\nname = "large"\ntool = "transfer"\nthen = "review"\n'


def subscribe(entry, rule=""):
    text = f'{rule}\n[[notify]]\nname = "team"\n{entry}'
    Person.objects.update(email="somebody@example.com")
    rows.set_policy(text)
    return reading.parse(text, "interlock.toml").destinations[0]


def notices(destination):
    return [compose(each, destination, "") for each in Delivery.objects.order_by("created_at")]


def ruled_review(people):
    attempt = rows.running(people.otto)
    refusals.answer(attempt, [rows.call()])
    return rows.end(attempt, Paused([rows.call()])).reviews.get()


def end_in_every_way(people):
    rows.end(rows.running(people.otto), Succeeded({}))
    rows.end(rows.running(people.otto), Failed("No"))
    [review] = rows.waiting(people.otto)
    decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    lifecycle.cancel_run(person=people.otto, run_id=review.run_id)
    return review


@pytest.mark.parametrize("entry", [HOOK, MAIL], ids=["webhook", "mail"])
def test_they_are_no_default_and_then_cost_no_look_at_the_subscriptions(people, entry):
    subscribe(entry)
    with mock.patch.object(outbox, "write", wraps=outbox.write) as write:
        end_in_every_way(people)
    assert {*Delivery.objects.values_list("event", flat=True)} == {"review.opened", "run.failed"}
    assert {call.args[0] for call in write.call_args_list} == {"review.opened", "run.failed"}


def test_each_ending_is_an_event(people):
    events = '["run.succeeded", "run.failed", "run.cancelled", "review.decided"]'
    destination = subscribe(f'email = ["ops@example.com"]\nevent = {events}')
    end_in_every_way(people)
    assert sorted(map(wording.title, notices(destination))) == [
        "A run of billing failed",
        "A run of billing succeeded",
        "A run of billing was cancelled",
        "Approved: billing asks to run transfer",
    ]


def test_a_webhook_learns_who_decided_what_and_no_argument(people, monkeypatch):
    destination = subscribe(f'{HOOK}\nevent = "review.decided"')
    [review] = rows.waiting(people.otto)
    edit = {"type": "edit", "args": {"amount": 1, "memo": "private"}, "message": "private"}
    decide(person=people.rosa, review_id=review.pk, body=edit)
    with receivers.Receiver() as web:
        monkeypatch.setenv("INTERLOCK_NOTIFY_URL", f"http://{web.host}/")
        monkeypatch.setenv("INTERLOCK_NOTIFY_SECRET", receivers.SECRET)
        assert [Sender(destination).send(each) for each in notices(destination)] == [None]
    [post] = web.posts
    data = post.verified()["data"]
    assert post.json["type"] == "review.decided"
    assert (data["decision"], data["decided_by"], data["edited_by"]) == ("edit", "rosa", "rosa")
    assert b"private" not in post.body


def test_only_the_last_vote_decides_and_the_voters_hear_of_it(people):
    destination = subscribe(f'{MAIL}\nevent = "review.decided"', f"{RULE}approvals = 2")
    review = ruled_review(people)
    decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    assert not Delivery.objects.exists()
    decide(person=people.remy, review_id=review.pk, body={"type": "approve"})
    assert {*Delivery.objects.values_list("username", flat=True)} == {"ana", "remy", "rosa"}
    assert all("Decided by: remy" in wording.body(each) for each in notices(destination))


def test_an_expiry_is_an_event_of_its_own(people):
    entry = 'email = ["ops@example.com"]\nevent = ["review.decided", "review.expired"]'
    destination = subscribe(entry, f'{RULE}expires_after = "1h"')
    ruled_review(people)
    Review.objects.update(expires_at=timezone.now() - timedelta(minutes=1))
    expiry.enforce()
    [notice] = notices(destination)
    assert wording.title(notice) == "Expired: billing asks to run transfer"
    assert "Expires" not in wording.body(notice)
