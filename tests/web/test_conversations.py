"""A thread's page: what it says, to whom, and what its pushes cost."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from interlock.governance.calls import guard, journal
from interlock.governance.discussions import comments
from interlock.governance.reviews import deciding
from interlock.models import Agent, Attempt, Message, Person, Run
from interlock.protocol.endings import Failed, Paused, Succeeded
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish
from interlock.runs import lifecycle, long_texts, retention, transcript, undoing
from tests.support import rows, store_tables
from tests.support.console import PASSWORD
from tests.support.shapes import ASK_USER
from tests.support.steps import call, say
from tests.support.tabs import Tab, count_queries, whole


def ask(person, text, thread_id=None):
    input = {"messages": [{"role": "user", "content": text}]}
    return lifecycle.start_run(person=person, agent="billing", input=input, thread_id=thread_id)


def begin(person, text, thread_id=None):
    attempt = rows.claim(ask(person, text, thread_id))[0]
    # No worker renews it.
    Attempt.objects.update(lease_expires_at=timezone.now() + timedelta(hours=1))
    say(attempt, f"asked-{text}", text, role="human")
    return attempt


def exchange(person, number, thread_id=None):
    attempt = begin(person, f"Question {number}.", thread_id)
    say(attempt, f"reply-{number}", f"Reply {number}.", role="ai")
    return rows.end(attempt, Succeeded({}))


def decide(person, review, type, **more):
    deciding.decide(person=person, review_id=review.pk, body={"type": type, **more})


def tab_of(person, thread_id):
    return Tab(person, path=f"/threads/{thread_id}", page="conversation", thread=str(thread_id))


def words(person, thread_id):
    main = tab_of(person, thread_id).html.partition('id="live"')[2]
    return " ".join(strip_tags(main).split())


def test_all_turns_read_in_order_with_the_machinery_folded_away(client, people):
    first = exchange(people.quinn, 1)
    attempt = begin(people.quinn, "Question 2.", first.thread_id)
    call(attempt, 7)
    say(attempt, "inner", "Reply 9.", role="ai", namespace="tools:1")
    say(attempt, "outer", "Reply 2. <b>", role="ai")
    second = rows.end(attempt, Succeeded({}))
    said = words(people.quinn, first.thread_id)
    assert re.findall(r"(?:Question|Reply|Result) \d", said) == [
        *("Question 1", "Reply 1", "Question 2", "Reply 2")
    ]
    assert ("1 tool call: transfer" in said, "&lt;b&gt;" in said) == (True, True)

    client.force_login(people.quinn)
    folded = client.get(f"/runs/{second.pk}/steps").text
    assert ("Result 7." in folded, "Reply 9." in folded, "Attempt 1 began" in folded) == (True,) * 3
    mark = re.search(r'data-mark="([^"]+)"', folded)[1]
    assert "<li" not in client.get(f"/runs/{second.pk}/steps?timeline={mark}").text


def test_the_last_word_of_a_subgraph_is_the_reply(people):
    attempt = begin(people.quinn, "Hello")
    say(attempt, "a", "Thinking.", role="ai", namespace="expert:1")
    say(attempt, "b", "Done.", role="ai", namespace="expert:1")
    said = words(people.quinn, rows.end(attempt, Succeeded({})).thread_id)
    assert ("Thinking." in said, "Done." in said) == (False, True)


def test_closed_cards_say_who_decided_what_and_questions_keep_their_answers(people):
    form = Question(interrupt_id="f", shape=Shape.ASK_USER, allowed=("respond",), value=ASK_USER)
    calls = [rows.call(f"call-{n}", args={"amount": 900 + n}) for n in range(3)]
    edited, rejected, _, plain, formed = rows.waiting(people.quinn, *calls, rows.question(), form)
    thread_id = edited.run.thread_id
    assert "Waiting for you." in words(people.quinn, thread_id)
    decide(people.quinn, plain, "respond", value="Oslo")
    answers = ["Ada", "blue", '["olives", "basil"]', ""]
    decide(people.quinn, formed, "respond", value={"answers": answers})
    decide(people.rosa, edited, "edit", args={"amount": 55})
    decide(people.remy, rejected, "reject", message="Wrong payee")
    assert "Waiting for a reviewer." in words(people.quinn, thread_id)
    lifecycle.cancel_run(person=people.otto, run_id=edited.run_id, reason="Too slow")
    said = words(people.quinn, thread_id)
    for expected in (
        "transfer 55 Edited and approved by rosa",
        "transfer 901 Rejected by remy just now Its card Wrong payee",
        "transfer 902 Not decided, as the run was cancelled",
        "Which city? Oslo Answered by quinn",
        "Which toppings? olives, basil",
        "Cancelled by otto: Too slow",
    ):
        assert expected in said


def test_a_closed_card_counts_its_notes_and_comments_also_those_that_come_later(committed):
    [review] = rows.waiting(committed.quinn, rows.call())
    decide(committed.rosa, review, "approve", note="As agreed")
    tab = tab_of(committed.quinn, review.run.thread_id)
    assert "Its card, with 1 comment<" in tab.html
    tab.push()
    comments.add(person=committed.remy, review_id=review.pk, text="Not before Friday")
    assert "Its card, with 2 comments<" in tab.push()


def test_the_calls_that_a_grant_approved_take_one_line(people):
    calls = [rows.call(f"call-{n}", args={"amount": n}, effect_kind="undeclared") for n in range(4)]
    first, *_ = rows.waiting(people.quinn, *calls)
    decide(people.rosa, first, "approve", grant={})
    said = words(people.quinn, first.run.thread_id)
    assert said.count("Approved by rosa") == 1
    assert "transfer 3 more calls Approved by a grant of rosa" in said
    assert "Revoke" in said
    assert "under a grant that rosa gave" in Tab(people.quinn, first.run_id).html


def test_a_card_that_another_decides_stays_only_for_those_who_could_have_a_draft(people):
    [review] = rows.waiting(people.quinn)
    tabs = [tab_of(person, review.run.thread_id) for person in (people.quinn, people.remy)]
    assert ["<article" in tab.push() for tab in tabs] == [True, True]
    decide(people.rosa, review, "approve")
    pushed = [tab.push() for tab in tabs]
    assert ["<article" in each for each in pushed] == [False, True]
    assert ["Approved by rosa" in each for each in pushed] == [True, True]


def test_a_failure_and_an_unknown_outcome_are_put_in_plain_words(people):
    attempt = begin(people.quinn, "Pay")
    effect_id = guard.begin(attempt, rows.begin()).effect_id
    journal.finish(attempt, Finish(effect_id=effect_id, status=EffectStatus.UNKNOWN))
    run = rows.end(attempt, Failed("The model is down.", trace="Traceback (most recent"))
    said = words(people.quinn, run.thread_id)
    assert "billing could not finish this turn." in said
    assert ("The model is down." in said, "Traceback" in said) == (True, False)
    assert "Nobody knows yet whether transfer took effect." in said
    assert ["It happened" in words(p, run.thread_id) for p in (people.quinn, people.otto)] == [
        *(False, True)
    ]
    decide(people.otto, run.reviews.get(), "happened")
    said = words(people.quinn, run.thread_id)
    assert ("Did transfer happen? It did, says otto" in said, "Nobody" in said) == (True, False)


def test_a_queued_turn_shows_its_message_and_can_be_cancelled_by_itself(people):
    attempt = begin(people.quinn, "First")
    queued = ask(people.quinn, "Second", attempt.run.thread_id)
    said = words(people.quinn, queued.thread_id)
    assert re.search("First.*Working.*Second.*Queued. It starts when the turn before", said)
    cancels = r'id="stop-[^>]* action="/runs/([\w-]+)/cancel"'
    assert re.findall(cancels, tab_of(people.quinn, queued.thread_id).html) == [
        *(str(attempt.run_id), str(queued.pk))
    ]
    read_only = tab_of(people.aldo, queued.thread_id).html
    assert (re.findall(cancels, read_only), "Next message" in read_only) == ([], False)


def test_an_agent_without_messages_shows_its_input_and_its_output(people):
    Agent.objects.update(takes_messages=False)
    run = lifecycle.start_run(person=people.quinn, agent="billing", input={"invoice": "N-17"})
    rows.end(rows.claim(run)[0], Succeeded({"verdict": "paid"}))
    assert re.search("invoiceN-17.*verdictpaid.*Next input", words(people.quinn, run.thread_id))


def test_a_rewind_a_compensation_and_pruning_reach_an_open_page(people):
    first = exchange(people.quinn, 1)
    attempt = begin(people.quinn, "Question 2.", first.thread_id)
    call(attempt, 7)
    say(attempt, "last", "Reply 2.", role="ai")
    second = rows.end(attempt, Succeeded({}))
    tab = tab_of(people.quinn, first.thread_id)
    tab.push()
    asked = Message.objects.get(text="Question 2.")
    undoing.rewind(person=people.otto, message_id=asked.pk)
    pushed = tab.push()
    assert re.findall(r'"(sent|reply) rewound"', pushed) == ["sent", "reply"]
    assert ("This turn was rewound" in pushed, "Reply 1." in pushed) == (True, False)

    undo = undoing.compensate(person=people.otto, effect_id=second.effects.get().pk)
    rows.end(rows.claim(undo)[0], Failed("No refunds."))
    assert re.search("(?s)Undo .*transfer.*The compensation failed.*No refunds", tab.push())

    store_tables.create()
    retention.forget_conversation(first.thread_id)
    pushed = tab.push()
    assert (pushed.count("This message is gone"), "was pruned" in pushed) == (2, True)
    assert not re.search(r"Question \d|Reply \d|Next message", words(people.quinn, undo.thread_id))


def test_a_value_that_is_masked_later_leaves_earlier_turns(committed):
    secret = "4111111111111111"
    attempt = begin(committed.quinn, f"My card is {secret}")
    say(attempt, "echo", f"Noted {secret}", role="ai")
    thread_id = rows.end(attempt, Failed(f"Bad {secret}")).thread_id
    tab = tab_of(committed.quinn, thread_id)
    assert tab.push().count(secret) == 3
    attempt = begin(committed.quinn, "Pay", thread_id)
    Run.objects.filter(pk=attempt.run_id).update(masks={"transfer": ["amount"]})
    guard.begin(attempt, rows.begin("paid", "transfer", secret))
    pushed = tab.push()
    assert re.findall(f"My card is|Noted|Bad|{secret}", pushed) == ["My card is", "Noted", "Bad"]


def test_a_long_thread_shows_its_latest_turns_and_leads_to_the_others(client, people):
    runs = [exchange(people.quinn, 0)]
    runs += [exchange(people.quinn, n, runs[0].thread_id) for n in range(1, 23)]
    client.force_login(people.quinn)
    address = f"/threads/{runs[0].thread_id}"

    def numbers(page):
        return [int(number) for number in re.findall(r"Reply (\d+)", page)]

    def follow(page, label):
        return client.get(address + re.search(rf'href="([^"#]+)[^"]*">{label}', page)[1]).text

    latest = client.get(address).text
    middle = follow(latest, "Earlier turns")
    first = follow(middle, "Earlier turns")
    assert numbers(first + middle + latest) == list(range(23))
    assert numbers(follow(first, "Later turns")) == numbers(middle)
    assert ["Next message" in page for page in (first, middle, latest)] == [False, False, True]
    places = [client.get(f"/runs/{runs[n].pk}/conversation")["Location"] for n in (12, 13)]
    assert places == [
        f"{address}?until={runs[12].pk}#turn-{runs[12].pk}",
        f"{address}#turn-{runs[13].pk}",
    ]
    other = ask(people.otto, "Elsewhere")
    assert [client.get(f"{address}?until={u}").status_code for u in (other.pk, "x")] == [404, 422]


def test_more_turns_and_cards_make_no_more_queries(client, people):
    def queries_with(count):
        thread_id = None
        for number in range(count):
            attempt = begin(people.quinn, f"Question {number}", thread_id)
            say(attempt, f"reply-{number}", "Reply", role="ai")
            call(attempt, number, "look")
            run = rows.end(attempt, Paused([rows.call(f"card-{number}")]))
            decide(people.rosa, run.reviews.get(), "edit", args={"amount": number}, note="Less")
            thread_id = rows.end(rows.claim(run)[0], Failed("Down")).thread_id
        cards = [rows.call(f"open-{n}", args={"amount": n}) for n in range(count)]
        rows.end(begin(people.quinn, "Last", thread_id), Paused(cards))
        return count_queries(lambda: client.get(f"/threads/{thread_id}"))

    client.force_login(people.ana)
    queries_with(1)
    assert queries_with(1) == queries_with(5)


def test_a_push_reads_and_carries_only_what_is_new(committed, monkeypatch):
    thread_id = exchange(committed.quinn, 0).thread_id
    attempt = begin(committed.quinn, "Go on", thread_id)
    tab, sizes, read = tab_of(committed.quinn, thread_id), [], []
    tab.push()
    preview_of = long_texts.preview_of
    monkeypatch.setattr(long_texts, "preview_of", lambda m: read.append(m) or preview_of(m))
    for number in range(1, 51):
        say(attempt, f"reply-{number}", f"Reply {number}.", role="ai")
        assert re.findall(r"Reply (\d+)|Question|Go on<", tab.push()) == [str(number)]
        sizes.append(len(tab.socket.outcome))
    assert (sizes[-1] == sizes[-8] < 12_000, len(read), tab.push()) == (True, 50, "")
    transcript.typing(attempt, "Streaming")
    assert ("Streaming" in tab.push(), len(tab.socket.outcome) < 3_000) == (True, True)
    assert "This turn is long" in words(committed.quinn, thread_id)


def test_long_texts_are_cut_and_come_whole_on_request(client, people):
    long = "word " * 5_000 + "END"
    attempt = rows.claim(ask(people.quinn, long))[0]
    say(attempt, "reply", long, role="ai")
    run = rows.end(attempt, Paused([rows.question(long)]))
    decide(people.quinn, run.reviews.get(), "respond", value=long)
    rows.end(rows.claim(run)[0], Failed(long))
    client.force_login(people.quinn)
    page = client.get(f"/threads/{run.thread_id}").text
    wholes = re.findall(r'href="([^"]+)" download', page)
    assert ("END" in page, len(wholes)) == (False, 5)
    assert {whole(client, each) for each in wholes} == {long}


def test_a_run_on_somebody_elses_thread_opens_nothing_more_of_it(client, people):
    own = ask(people.otto, "Mine", exchange(people.quinn, 1).thread_id)
    Person.objects.filter(pk=people.otto.pk).update(roles=["requester"])
    client.force_login(people.otto)
    assert client.get(f"/threads/{own.thread_id}").status_code == 403
    assert client.get(f"/runs/{own.pk}/conversation")["Location"] == f"/runs/{own.pk}"
    assert "/conversation" not in client.get(f"/runs/{own.pk}").text


def test_starting_and_the_list_lead_a_requester_to_the_conversation(client, people):
    client.force_login(people.quinn)
    started = client.post("/agents/start", {"agent": "billing", "message": "Hello"})
    run = Run.objects.get()
    assert started["Location"] == f"/threads/{run.thread_id}"
    assert f'href="/runs/{run.pk}/conversation"' in client.get("/runs").text
    assert f'href="/runs/{run.pk}"' in client.get(started["Location"]).text
    client.force_login(people.otto)
    assert f'href="/runs/{run.pk}"' in client.get("/runs").text
    assert f'href="/runs/{run.pk}/conversation"' in client.get(f"/runs/{run.pk}").text


@pytest.mark.parametrize("query", ["", "?next=/"])
def test_signing_in_leads_a_requester_to_what_they_have_to_do(client, people, query):
    def lands(name, query=query):
        client.logout()
        typed = {"login": name, "password": PASSWORD}
        return client.post(f"/accounts/login/{query}", typed)["Location"]

    assert lands("quinn") == "/agents"
    exchange(people.quinn, 1)
    latest = exchange(people.quinn, 2)
    assert lands("quinn") == f"/threads/{latest.thread_id}"
    assert lands("quinn", "?next=/runs") == "/runs"
    exchange(people.otto, 3)
    rows.waiting(people.quinn, rows.question())
    assert (lands("quinn"), lands("otto")) == ("/", "/")
