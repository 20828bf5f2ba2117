"""The feed of the audit trail, from real rows to a real receiver."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from interlock.accounts.people import create_token
from interlock.audit import exporting, search, signing, verifying
from interlock.models import AuditEntry, Delivery, Feed, Seal, Subscription
from interlock.notifications import delivery_list
from interlock.notifications.feeds import cursors, feed_list
from interlock.protocol import exports
from interlock.runtime.worker.notifier import check_destinations
from tests.notifications.test_deliveries import signed_in
from tests.support import feeds, rows
from tests.support.console import eventually
from tests.support.feeds import add_entries, make_due, numbers


@pytest.fixture
def feed(committed, monkeypatch):
    with feeds.to_receiver(monkeypatch) as made:
        yield made


def whole():
    return list(range(1, search.head() + 1))


def test_it_sends_every_entry_as_an_export_has_it(committed, feed):
    rows.waiting(committed.otto)
    add_entries(1, text="Grüße \x00 \ud800")
    lines = exporting.export(person=None, filters=search.Filters(), format="jsonl")
    feed.catch_up()
    [post] = feed.web.posts
    assert post.verified()["type"] == "audit"
    assert post.json["data"] == {"entries": [*map(json.loads, lines)][1:-1], "seal": None}
    assert not Delivery.objects.exists()


def test_without_a_feed_nothing_is_kept_or_shown(people):
    assert verifying.seal().entries == signing.last_seal()["seq"]
    assert not Seal.objects.exists()
    assert "The feed" not in signed_in(people.aldo).get("/audit").text


def test_an_idle_feed_sends_and_writes_nothing(feed):
    feed.catch_up()
    before = list(Feed.objects.values())
    feed.catch_up()
    assert (len(feed.web.posts), list(Feed.objects.values())) == (1, before)


@pytest.mark.parametrize("status", [301, 401, 410, 429, 500])
def test_no_answer_makes_it_give_up_or_skip(feed, status):
    feed.web.answers["feed"] = status
    for _ in range(13):
        make_due()
        feed.catch_up()
    assert [numbers([post])[0] for post in feed.web.posts] == [1] * 13
    assert f"answered {status}" in Feed.objects.get().error
    assert Feed.objects.get().due_at < timezone.now() + timedelta(minutes=2)
    feed.mend()
    assert numbers(feed.web.posts) == whole()
    assert Feed.objects.get().error == ""


def test_it_waits_as_long_as_the_receiver_asks(feed):
    feed.web.answers["feed"], feed.web.retry_after = 503, "900"
    feed.catch_up()
    feed.catch_up()
    assert len(feed.web.posts) == 1
    assert Feed.objects.get().due_at > timezone.now() + timedelta(minutes=5)


def test_seals_that_were_replaced_meanwhile_all_arrive_after_their_entries(feed):
    made = []
    for _ in range(3):
        add_entries(2)
        verifying.seal()
        verifying.seal()
        made.append(signing.last_seal())
    feed.catch_up()
    add_entries(1)
    feed.catch_up()
    verifying.seal()
    feed.catch_up()
    bodies = [post.json["data"] for post in feed.web.posts]
    assert [body["seal"] for body in bodies] == [*made, None, signing.last_seal()]
    assert [body["entries"][-1]["seq"] for body in bodies[:3]] == [seal["seq"] for seal in made]
    assert bodies[-1]["entries"] == []
    assert exports.is_signed(bodies[0]["seal"], signing.key().public_key())
    assert numbers(feed.web.posts) == whole()


def test_a_seal_is_kept_only_until_every_feed_has_had_it(feed):
    rows.set_policy(feeds.POLICY + feeds.POLICY.replace("archive", "second"))
    for _ in range(3):
        add_entries(1)
        verifying.seal()
    for name, left in ("archive", 3), ("second", 1):
        feeds.feeder(name).catch_up()
        feed_list.forget_sent_seals()
        assert Seal.objects.count() == left
    rows.set_policy("# none")
    assert verifying.seal().entries == signing.last_seal()["seq"] > Seal.objects.get().seq


def test_a_huge_entry_goes_alone_and_whole(feed):
    feed.catch_up()
    for size in 1, 3_000_000, 1:
        add_entries(1, text="x" * size)
    feed.catch_up()
    sent = [post.verified()["data"]["entries"] for post in feed.web.posts[1:]]
    assert [[len(each["detail"]["text"]) for each in body] for body in sent] == [
        [1],
        [3_000_000],
        [1],
    ]


def test_bodies_shrink_to_a_receivers_limit_and_an_entry_above_it_is_named(feed):
    feed.web.most_bytes = 20_000
    add_entries(60)
    add_entries(1, text="x" * 50_000)
    huge = search.head()
    add_entries(1)
    feed.catch_up()
    assert numbers(feed.web.posts) == list(range(1, huge))
    assert f"413. Entry {huge} alone takes 50," in Feed.objects.get().error
    feed.web.most_bytes = None
    make_due()
    feed.catch_up()
    assert numbers(feed.web.posts) == whole()


def test_workers_that_race_send_each_entry_once_and_in_order(feed):
    add_entries(30, text="x" * 100_000)

    def work(feeder):
        try:
            feeder.catch_up()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [feeds.feeder() for _ in range(4)]))
    assert numbers(feed.web.posts) == whole()


def test_a_worker_whose_claim_has_lapsed_cannot_move_the_cursor(feed):
    feeds.feeder().announce()
    frozen = cursors.claim(Feed.objects.get().key)
    stretch = cursors.next_stretch(frozen)
    add_entries(2)
    feed.catch_up()
    assert feed.web.posts == []
    make_due()
    feed.catch_up()
    cursors.advance(frozen, stretch)
    assert Feed.objects.get().seq == search.head()
    assert numbers(feed.web.posts) == whole()


@pytest.mark.parametrize("added", [1, 3, 5])
def test_a_trail_that_went_back_behind_the_cursor_is_sent_again(committed, feed, added):
    add_entries(3)
    feed.catch_up()
    feeds.cut_tail(3)
    add_entries(added)
    feed.catch_up()
    first, second = feed.web.posts
    assert numbers([second]) == whole()
    assert first.headers["webhook-id"] != second.headers["webhook-id"]
    assert "It started again" in signed_in(committed.aldo).get("/audit").text


def test_a_new_url_starts_at_the_first_entry_and_a_new_secret_does_not(feed, monkeypatch):
    feed.catch_up()
    monkeypatch.setenv("INTERLOCK_NOTIFY_SECRET", "whsec_" + "A" * 44)
    feeds.feeder().catch_up()
    assert len(feed.web.posts) == 1
    monkeypatch.setenv("INTERLOCK_NOTIFY_URL", f"http://{feed.web.host}/other")
    feeds.feeder().catch_up()
    assert numbers(feed.web.at("other")) == whole()


def test_only_the_url_that_a_feed_has_now_counts_for_its_lag(committed, feed, monkeypatch):
    def shown_after_moving_to(path):
        monkeypatch.setenv("INTERLOCK_NOTIFY_URL", f"http://{feed.web.host}/{path}")
        feeds.feeder().catch_up()
        behind = [lag.entries for lag in feed_list.lags(committed.ana)]
        return behind, delivery_list.trouble_count(committed.ana)

    feed.web.answers["wrong"] = 404
    assert shown_after_moving_to("wrong") == ([search.head()], 1)
    assert shown_after_moving_to("right") == ([0], 0)
    assert shown_after_moving_to("wrong") == ([search.head()], 1)


def test_admins_auditors_and_metrics_see_the_lag(committed, feed):
    feed.catch_up()
    sent = search.head()
    add_entries(2)
    feed.web.answers["feed"] = 503
    feed.catch_up()
    admin, auditor = signed_in(committed.ana), signed_in(committed.aldo)
    token = {"authorization": f"Bearer {create_token('aldo')}"}
    behind = search.head() - sent
    listed, audit = admin.get("/notifications").text, auditor.get("/audit").text
    assert f"entry {sent}<" in listed
    assert f"up to entry {sent}." in audit
    assert f"It lacks {behind} entries" in audit
    for page in listed, audit:
        assert "The receiver answered 503." in page
        assert feeds.TOKEN not in page
    series = 'interlock_feed_lag_entries{feed="archive",kind="audit"}'
    assert f"{series} {behind}.0" in auditor.get("/metrics", headers=token).text
    oldest = AuditEntry.objects.get(seq=sent + 1).at
    assert feed_list.lags(committed.aldo)[0].since == oldest
    assert delivery_list.trouble_count(committed.ana) == 1
    feed.mend()
    assert f"{series} 0.0" in auditor.get("/metrics", headers=token).text
    assert delivery_list.trouble_count(committed.ana) == 0


def test_a_feed_is_listed_while_no_worker_sends_it_and_not_once_it_is_removed(committed, feed):
    assert [lag.entries for lag in feed_list.lags(committed.ana)] == [search.head()]
    feed.catch_up()
    Feed.objects.update(wanted_at=timezone.now() - timedelta(days=3))
    add_entries(2)
    assert [lag.entries for lag in feed_list.lags(committed.ana)] == [2]
    Subscription.objects.update(agent="no longer in the project")
    assert feed_list.lags(committed.ana) == []


def test_a_feed_has_no_links_and_so_needs_no_address_of_the_console(feed, monkeypatch):
    monkeypatch.delenv("INTERLOCK_URL", raising=False)
    assert check_destinations([feeds.destination()]) is None


def test_a_receiver_that_hangs_keeps_no_entry_from_being_written(feed):
    feed.web.answers["feed"] = "hang"
    sending = threading.Thread(target=feed.catch_up)
    sending.start()
    eventually(lambda: feed.web.posts)
    add_entries(1)
    assert verifying.seal().problem == ""
    assert Feed.objects.get().seq == 0
    feed.web.closing.set()
    sending.join()
