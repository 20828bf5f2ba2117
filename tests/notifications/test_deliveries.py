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
from interlock.notifications import deliveries, outbox
from interlock.notifications.contents import Needless, compose
from interlock.protocol.notices import Channel, Destination
from interlock.protocol.rules import Terms
from tests.support import rows

HOOK = Destination(name="ledger", channel=Channel.WEBHOOK)
MAIL = Destination(name="deciders", channel=Channel.EMAIL)
AGENTS = ["billing"]


def opened(people, *destinations, questions=()):
    Person.objects.update(email="somebody@example.com")
    outbox.publish(AGENTS, destinations)
    return rows.waiting(people.otto, *questions)[0]


def claim_now(destination=HOOK):
    Delivery.objects.update(due_at=timezone.now())
    return deliveries.claim(destination, AGENTS)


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
            return [each.pk for each in iter(lambda: deliveries.claim(HOOK, AGENTS), None)]
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        claimed = [pk for some in pool.map(drain, range(4)) for pk in some]
    assert len(claimed) == len(set(claimed)) == 20


def test_a_worker_whose_claim_lapsed_records_nothing(people):
    opened(people, HOOK)
    late, current = claim_now(), claim_now()
    deliveries.record_try(late, "It did not answer in time.")
    assert Delivery.objects.values_list("claim", "error").get() == (current.claim, "")


def test_it_fails_after_about_a_day_and_an_admin_can_retry_it(people):
    opened(people, HOOK)
    waited = timedelta()
    while delivery := claim_now():
        deliveries.record_try(delivery, "The receiver answered 503.")
        assert deliveries.claim(HOOK, AGENTS) is None
        waited += Delivery.objects.get().due_at - timezone.now()
    assert timedelta(hours=23) < waited < timedelta(hours=25)
    assert Delivery.objects.get().state == "failed"
    assert signed_in(people.ana).post("/notifications/retry").status_code == 302
    assert deliveries.claim(HOOK, AGENTS).tries == 1
    assert AuditEntry.objects.get(action="notification.retried").actor == "ana"
    assert signed_in(people.ana).post("/notifications/retry").status_code == 409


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
