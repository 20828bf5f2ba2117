"""What a push carries, and how much it reads. Each test pushes after every change."""

import re
from datetime import timedelta
from unittest import mock

import pytest
from django.utils import timezone

from interlock.governance.calls import guard, refusals
from interlock.models import Attempt, Message
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.wire import Note
from interlock.runs import long_texts, transcript, undoing
from tests.support import rows
from tests.support.steps import call, masked_attempt, say
from tests.support.tabs import Tab, count_queries


def test_the_two_hundredth_call_costs_a_page_what_the_thirtieth_did(committed, monkeypatch):
    rows.set_policy("[budgets]\ntool_calls = 500")
    attempt = rows.claim(rows.queued(committed.otto))[0]
    # No worker renews it.
    Attempt.objects.update(lease_expires_at=timezone.now() + timedelta(hours=1))
    tab, sizes, queries, read = Tab(committed.otto, attempt.run_id), [], set(), []
    preview_of = long_texts.preview_of
    monkeypatch.setattr(long_texts, "preview_of", lambda m: read.append(m) or preview_of(m))

    # The page has the run's age and active time, which would change between any two pushes.
    @mock.patch.object(timezone, "now", new=mock.Mock(return_value=timezone.now()))
    def push():
        return tab.push()

    push()
    for number in range(200):
        call(attempt, number)
        queries.add(count_queries(push))
        assert re.findall(r"Result (\d+)\.", tab.socket.outcome) == [str(number)]
        sizes.append(len(tab.socket.outcome))
    assert max(sizes[150:]) <= 1.02 * sizes[29] < 20_000
    assert (len(queries), len(read), push()) == (1, 400, "")


def test_a_runs_page_makes_no_more_queries_for_more_steps_and_cards(client, people):
    def queries_with(count):
        rows.set_rule('then = "review"\napprovals = 2')
        attempt = rows.claim(rows.queued(people.otto))[0]
        for number in range(count):
            call(attempt, number, "look")
        cards = [rows.call(f"card-{n}", args={"amount": n}) for n in range(count)]
        refusals.answer(attempt, cards)
        run = rows.end(attempt, Paused(cards))
        assert run.reviews.exclude(terms=[]).count() == count
        return count_queries(lambda: client.get(f"/runs/{run.pk}"))

    client.force_login(people.ana)
    queries_with(1)
    assert queries_with(1) == queries_with(8)


def test_a_page_that_connects_is_sent_only_the_steps_that_it_lacks(committed):
    attempt = rows.running(committed.otto)
    call(attempt, 1)
    tab = Tab(committed.otto, attempt.run_id)
    assert ("Result 1." in tab.html, 'id="step-' in tab.push()) == (True, False)
    call(attempt, 2)
    tab.push()
    call(attempt, 3)
    tab.connect()
    assert re.findall(r"Result (\d+)\.", tab.push()) == ["3"]


@pytest.mark.parametrize("mark", ["", "x", "0-0-0-0", "9" * 17 + "-0-0-0", "9" * 40 + "-1-1-1"])
def test_a_mark_that_does_not_fit_gets_a_whole_timeline(people, mark):
    tab = Tab(people.otto, rows.running(people.otto).run_id)
    tab.mark = mark
    tab.connect()
    assert 'hx-swap-oob="innerMorph:#timeline"' in tab.push()


@pytest.mark.parametrize("is_away", [False, True])
def test_a_message_that_changes_is_sent_again(committed, is_away):
    attempt = rows.running(committed.otto)
    say(attempt, "a", "Draft.")
    say(attempt, "b", "Steady.")
    tab = Tab(committed.otto, attempt.run_id)
    tab.push()
    say(attempt, "a", "Final.", is_revision=True)
    if is_away:
        tab.connect()
    pushed = tab.push()
    assert ("Final." in pushed, "Steady." in pushed) == (True, is_away)
    transcript.note(attempt, Note([], dropped=["b"]))
    assert re.findall("no longer in the agent|Final|Steady", tab.push()) == [
        "no longer in the agent",
        "Steady",
    ]


def test_a_rewind_and_a_deletion_reach_the_steps_on_show(committed):
    attempt = rows.running(committed.otto)
    say(attempt, "a", "Hello.", role="human")
    call(attempt, 1)
    run = rows.end(attempt, Succeeded({}))
    tab = Tab(committed.otto, run.pk)
    tab.push()
    undoing.rewind(person=committed.otto, message_id=Message.objects.get(key="a").pk, reason="")
    assert re.search(r'class="good rewound"', tab.push())
    run.messages.all().delete()
    pushed = tab.push()
    assert ("innerMorph:#timeline" in pushed, "Hello." in pushed) == (True, False)


def test_a_value_that_is_masked_later_leaves_the_page(committed):
    secret, attempt = "4111111111111111", masked_attempt(committed)
    guard.begin(attempt, rows.begin("first", "look", secret))
    tab = Tab(committed.otto, attempt.run_id)
    tab.push()
    assert secret in tab.html
    guard.begin(attempt, rows.begin("second", "transfer", "5500000000000004"))
    assert "beforeend:#timeline" in tab.push()
    guard.begin(attempt, rows.begin("third", "transfer", secret))
    pushed = tab.push()
    assert ("innerMorph:#timeline" in pushed, secret in pushed) == (True, False)


def test_a_long_reply_is_pushed_as_it_grows_and_not_from_its_start(people):
    attempt = rows.running(people.otto)
    tab = Tab(people.otto, attempt.run_id)
    for count in range(1, 25):
        transcript.typing(attempt, "word " * 100 * count)
        assert 0 < tab.push().count("word") <= 300


def test_a_large_card_is_whole_and_is_pushed_once(people):
    memo = "First " + "m" * 500_000 + " last"
    [review] = rows.waiting(people.otto, rows.call(args={"amount": 1, "memo": memo}))
    tab = Tab(people.rosa, page="inbox", review=str(review.pk))
    assert (memo in tab.html, memo in tab.push()) == (True, True)
    [other] = rows.waiting(people.otto)
    pushed = tab.push()
    assert (str(other.pk) in pushed, len(pushed) < 5_000) == (True, True)


def test_a_list_is_pushed_only_its_changed_rows(people):
    runs = [rows.queued(people.otto) for _ in range(5)]
    tab = Tab(people.otto, path="/runs", page="runs")
    tab.push()
    rows.claim(runs[2])
    assert re.findall(r'href="/runs/([\w-]{36})', tab.push()) == [str(runs[2].pk)]


def test_every_effect_that_can_be_undone_is_a_click_away(client, people):
    attempt = rows.running(people.otto)
    for number in range(22):
        call(attempt, number)
    client.force_login(people.otto)
    pages = [client.get(f"/runs/{attempt.run_id}{query}").text for query in ("", "?effects=all")]
    assert [(p.count("/compensate"), "Show all" in p) for p in pages] == [(20, True), (22, False)]
