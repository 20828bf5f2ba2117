"""The rows: who gets one, who may claim it, and how it ends."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from interlock.governance.masks import masking
from interlock.models import AuditEntry, Delivery, Person, Review, Vote
from interlock.models.deliveries import Endpoint
from interlock.notifications import deliveries, outbox
from interlock.notifications.contents import Needless, compose
from interlock.protocol.notices import Channel, Destination, Failure, Target
from interlock.protocol.rules import Terms
from tests.support import rows

HOOK = Destination(name="ledger", channel=Channel.WEBHOOK)
MAIL = Destination(name="deciders", channel=Channel.EMAIL)
AGENTS = ["billing"]
URL, SLACK = Target("ledger"), Target("slack", gap_seconds=600)


def opened(people, *destinations, questions=()):
    Person.objects.update(email="somebody@example.com")
    outbox.publish(AGENTS, destinations)
    return rows.waiting(people.otto, *questions)[0]


def claim_now(destination=HOOK, target=URL):
    Delivery.objects.update(due_at=timezone.now())
    return deliveries.claim(destination, AGENTS, target)


def signed_in(person):
    client = Client(headers={"host": "localhost"})
    client.force_login(person)
    return client


def test_without_destinations_a_change_costs_one_query(people, django_assert_num_queries):
    review = opened(people)
    with django_assert_num_queries(1):
        outbox.review_opened(review)
    assert not Delivery.objects.exists()


def test_a_change_that_is_rolled_back_leaves_no_delivery(committed):
    with transaction.atomic():
        opened(committed, HOOK)
        assert Delivery.objects.count() == 1
        transaction.set_rollback(True)
    assert not Delivery.objects.exists()


def test_filters_and_rules_choose_who_hears_of_an_escalation(people):
    review = opened(
        people,
        dataclasses.replace(MAIL, events=["review.escalated"]),
        dataclasses.replace(HOOK, groups=["leads"]),
        dataclasses.replace(HOOK, name="legal", groups=["legal"]),
        dataclasses.replace(HOOK, name="shop", agents=["shop*"]),
    )
    assert not Delivery.objects.exists()
    Person.objects.filter(username__in=["remy", "aldo"]).update(groups=["leads"])
    terms = Terms(rule="large", group="finance", escalate_to="leads", escalated=True)
    review.terms, review.groups = [dataclasses.asdict(terms)], terms.groups
    outbox.review_escalated(review)
    written = Delivery.objects.values_list("destination", "username")
    assert sorted(written) == [("deciders", "remy"), ("ledger", "")]


def test_mail_is_skipped_for_a_lost_role_a_vote_or_a_closed_review(people):
    review = opened(people, MAIL)

    def send_to(name):
        return compose(Delivery.objects.get(username=name), MAIL, "").address

    Person.objects.filter(username="remy").update(roles=["auditor"])
    with pytest.raises(Needless, match="no longer act"):
        send_to("remy")
    Vote.objects.create(review=review, version=1, person=people.ana, edited=False, counts_for=[])
    with pytest.raises(Needless, match="already approved"):
        send_to("ana")
    assert send_to("rosa") == "somebody@example.com"
    Review.objects.update(status="withdrawn")
    with pytest.raises(Needless, match="closed"):
        send_to("rosa")


def test_a_value_that_is_learnt_to_be_secret_before_sending_is_masked(people):
    review = opened(people, HOOK, questions=[rows.call(tool="charge 4111111111111111")])
    review.run.masks = {"pay": ["card"]}
    masking.hide_args(review.run, "pay", {"card": "4111111111111111"})
    assert compose(claim_now(), HOOK, "").review.tool == "charge masked"


def test_workers_that_race_claim_each_delivery_once(committed):
    opened(committed, HOOK, questions=[rows.call(f"call-{n}") for n in range(20)])

    def drain(_):
        try:
            return [each.pk for each in iter(lambda: deliveries.claim(HOOK, AGENTS, URL), None)]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        claimed = [pk for some in pool.map(drain, range(4)) for pk in some]
    assert len(claimed) == len(set(claimed)) == 20


def test_a_worker_whose_claim_lapsed_records_nothing(people):
    opened(people, HOOK)
    late, current = claim_now(), claim_now()
    deliveries.record_try(late, URL, Failure("It did not answer in time."))
    assert Delivery.objects.values_list("claim", "error").get() == (current.claim, "")


def test_it_fails_after_about_a_day_and_an_admin_can_retry_it(people, monkeypatch):
    monkeypatch.setattr(deliveries, "_JITTER", 0)
    opened(people, HOOK)
    waited = timedelta()
    while delivery := claim_now():
        deliveries.record_try(delivery, URL, Failure("The receiver answered 503."))
        assert deliveries.claim(HOOK, AGENTS, URL) is None
        waited += Delivery.objects.get().due_at - timezone.now()
    assert timedelta(hours=23) < waited < timedelta(hours=25)
    assert Delivery.objects.values_list("status", "tries").get() == ("failed", 11)
    assert signed_in(people.ana).post("/notifications/retry").status_code == 302
    assert deliveries.claim(HOOK, AGENTS, URL).tries == 1
    assert AuditEntry.objects.get(action="notification.retried").actor == "ana"
    assert signed_in(people.ana).post("/notifications/retry").status_code == 409


def several(people, count, *destinations):
    opened(people, *destinations, questions=[rows.call(f"call-{n}") for n in range(count)])


def states():
    return sorted(Delivery.objects.values_list("status", "tries"))


def test_what_failed_together_is_not_tried_again_together(people):
    several(people, 20, HOOK)
    Delivery.objects.update(tries=5)
    while delivery := deliveries.claim(HOOK, AGENTS, URL):
        deliveries.record_try(delivery, URL, Failure("The receiver answered 500."))
    waits = [at - timezone.now() for at in Delivery.objects.values_list("due_at", flat=True)]
    assert timedelta(minutes=45) < min(waits) < max(waits) <= timedelta(minutes=72)
    assert max(waits) - min(waits) > timedelta(minutes=5)


def test_workers_and_destinations_take_turns_at_an_address_with_a_rate(committed):
    twin = dataclasses.replace(HOOK, name="twin")
    several(committed, 5, HOOK, twin)

    def claim(destination):
        try:
            return deliveries.claim(destination, AGENTS, SLACK)
        finally:
            connection.close()

    def race():
        with ThreadPoolExecutor(4) as pool:
            return list(filter(None, pool.map(claim, [HOOK, twin] * 4)))

    [first] = race()
    deliveries.skip(first, "It was needless, and so costs no turn.")
    [second] = race()
    deliveries.record_try(second, SLACK, None)
    assert race() == []
    Endpoint.objects.update(next_at=timezone.now())
    [third] = race()
    # Its worker dies.
    Delivery.objects.filter(pk=third.pk).update(due_at=timezone.now())
    assert len(race()) == 1


def test_retry_after_holds_back_the_whole_address_and_no_other(people):
    other = dataclasses.replace(HOOK, name="other")
    several(people, 3, HOOK, other)
    deliveries.record_try(claim_now(), URL, Failure("It answered 429.", hold_seconds=3600))
    assert deliveries.claim(HOOK, AGENTS, URL) is None
    held = Delivery.objects.filter(destination="ledger").order_by("tries")
    assert [(each.state, each.tries) for each in held] == [("failing", n) for n in (0, 0, 1)]
    assert not held.filter(due_at__lt=timezone.now() + timedelta(minutes=55)).exists()
    assert deliveries.claim(other, AGENTS, Target("other"))
    assert claim_now() is None
    Endpoint.objects.update(held_until=timezone.now())
    assert claim_now()


def test_an_admin_need_not_wait_to_retry_or_dismiss(people):
    several(people, 3, HOOK)
    deliveries.record_try(claim_now(), URL, Failure("It answered 429.", hold_seconds=3600))
    assert deliveries.claim(HOOK, AGENTS, URL) is None
    admin, one = signed_in(people.ana), Delivery.objects.filter(tries=0).first()
    assert admin.post("/notifications/retry", {"id": one.pk}).status_code == 302
    assert deliveries.claim(HOOK, AGENTS, URL) == one
    assert admin.post("/notifications/dismiss").status_code == 302
    assert states() == [("pending", 1), ("skipped", 0), ("skipped", 1)]
    assert AuditEntry.objects.get(action="notification.dismissed").detail["count"] == 2


def test_a_permanent_refusal_fails_only_its_own_delivery(people):
    several(people, 2, HOOK)
    deliveries.record_try(claim_now(), URL, Failure("It answered 550.", most_tries=1))
    deliveries.record_try(claim_now(), URL, None)
    assert states() == [("failed", 1), ("sent", 1)]


@pytest.mark.parametrize("way_out", ["retry", "another URL"])
def test_an_address_that_is_gone_gets_nothing_more(people, way_out):
    several(people, 3, HOOK)
    deliveries.record_try(claim_now(), URL, Failure("It answered 410.", is_gone=True))
    assert claim_now() is None
    assert states() == [("failed", 0), ("failed", 0), ("failed", 1)]
    assert "410. Nothing more is sent" in signed_in(people.ana).get("/notifications").text
    if way_out == "retry":
        signed_in(people.ana).post("/notifications/retry")
        assert claim_now()
    else:
        rows.waiting(people.otto)
        assert claim_now(target=Target("new"))


def test_a_row_that_cannot_be_claimed_holds_up_no_other(people):
    several(people, 2, HOOK)
    bad, good = Delivery.objects.all()
    long_ago = timezone.now() - timedelta(hours=1)
    Delivery.objects.filter(pk=bad.pk).update(tries=2**31 - 1, due_at=long_ago)
    assert deliveries.claim(HOOK, AGENTS, URL) == good


def test_tidying_drops_removed_destinations_and_old_rows_only(people):
    opened(people, HOOK, dataclasses.replace(HOOK, name="gone"))
    outbox.publish(AGENTS, [HOOK])
    Delivery.objects.update(due_at=timezone.now() - timedelta(days=9))
    deliveries.tidy(AGENTS)
    states = Delivery.objects.values_list("destination", "status")
    assert dict(states.all()) == {"ledger": "pending", "gone": "skipped"}
    Delivery.objects.filter(status="skipped").update(finished_at=timezone.now() - timedelta(days=8))
    deliveries.tidy(["another"])
    assert dict(states.all()) == {"ledger": "failed"}


@pytest.mark.parametrize("name", ["otto", "rosa", "quinn", "aldo"])
def test_only_admins_see_retry_or_dismiss(people, name):
    client = signed_in(getattr(people, name))
    assert client.get("/notifications").status_code == 403
    assert client.post("/notifications/retry").status_code == 403
    assert client.post("/notifications/dismiss").status_code == 403
    assert "/notifications" not in client.get("/runs").text


def test_the_page_filters_pages_and_refuses_nonsense(people):
    client = signed_in(people.ana)
    assert "No destinations" in client.get("/notifications").text
    opened(people, HOOK, MAIL, questions=[rows.call(f"call-{n}") for n in range(13)])
    Person.objects.filter(username="remy").update(email="")
    first = client.get("/notifications")
    assert "misses them: remy" in first.text
    assert (
        len(client.get("/notifications" + first.context["pager"]["next"]).context["deliveries"])
        == 2
    )
    assert len(client.get("/notifications?destination=ledger").context["deliveries"]) == 13
    assert "No notification matches" in client.get("/notifications?state=failed").text
    assert client.get("/notifications?state=x").status_code == 422
    assert client.post("/notifications/retry", {"id": "x"}).status_code == 422
