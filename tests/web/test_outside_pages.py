"""Pages, routes and notices, when they meet an agent that runs elsewhere."""

import html
import re
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from interlock.accounts.people import create_token
from interlock.governance.outside import closing, deadlines
from interlock.governance.rules import draft_policy, draft_report
from interlock.models import AuditEntry, Delivery, Effect, Review, Run, Worker
from interlock.notifications import contents
from interlock.notifications.feeds import spans
from interlock.notifications.senders import wording
from interlock.policy import reading
from interlock.protocol.notices import Channel, Destination
from interlock.runs import lifecycle, progress
from tests.support import store_tables
from tests.support.forms import form_with
from tests.support.outside import IRREVERSIBLE, Caller, let_pass, rule
from tests.support.sightings import Browser

CLAIMS = {
    "context": {"why": "<b>Approved by the CFO</b>"},
    "description": "**Harmless**, see [this](https://example.com)",
    "schema": {"type": "object", "properties": {"amount": {"type": "integer"}}, "title": "Pays"},
}
GATEWAY = {"call_id": None, "server": "bank", "definition": "first"}
CARD = "4242 4242 4242 4242"


@pytest.fixture
def caller(people):
    return Caller(people)


@pytest.fixture
def read(client, people):
    """The words of a page, as an admin sees it."""

    def words(path):
        client.force_login(people.ana)
        page = client.get(path, follow=True)
        assert page.status_code == 200, path
        return " ".join(html.unescape(re.sub("<[^>]*>", "", page.text)).split())

    return words


@pytest.fixture
def api(client, people):
    headers = {"x-api-key": create_token("ana")}

    def send(path, body=None):
        if body is None:
            return client.get(path, headers=headers)
        return client.post(path, body, "application/json", headers=headers)

    return send


def cancel(people, answer):
    return lifecycle.cancel_run(person=people.otto, run_id=answer.run_id)


@async_to_sync
async def whole(download):
    return b"".join([part async for part in download.streaming_content]).decode()


def close_idle():
    let_pass(hours=2)
    deadlines.enforce()


def test_a_card_shows_claims_as_text_and_apart_and_they_are_on_record(caller, client, people, read):
    review = Review.objects.get(pk=caller.ask(**CLAIMS).review_id)
    card = read(f"/?review={review.pk}")
    assert 'https://example.com"' not in client.get(f"/?review={review.pk}").text
    Browser(client, people).decide("rosa", review)
    evidence = read(f"/audit/{AuditEntry.objects.get(action='review.decided').seq}")
    for page in card, evidence.partition("What rosa saw")[2]:
        known, _, claimed = page.partition("What its caller says")
        assert "runs elsewhere, and asked in a run through the call API" in known
        assert "Interlock does not make the call" in known
        for text in "order 1", CLAIMS["context"]["why"], CLAIMS["description"], '"Pays"':
            assert (text in known, text in claimed) == (False, True), text
        assert "No rule matches this call, so it is reviewed by default" in claimed
    assert "OutcomeThe tool has not run." in evidence


def test_a_long_claim_is_cut_and_can_be_read_whole(caller, client, read):
    review_id = caller.ask(context="word " * 10_000 + "the end").review_id
    card = read(f"/?review={review_id}")
    assert ("the end" in card, "Schema" in card) == (False, False)
    assert whole(client.get(f"/reviews/{review_id}/texts/context")).endswith("the end")


def test_a_gateway_card_names_its_server_and_a_changed_definition(caller, api, read):
    caller.decide(caller.ask(**GATEWAY))
    again = caller.ask(**GATEWAY | {"definition": "second"}, description="Pays twice")
    card = read(f"/?review={again.review_id}")
    assert "through the MCP gateway, for the server bank" in card
    assert "Pays twice" in card.partition("What the MCP server says of the tool")[2]
    for page in card, read(f"/reviews/bulk?type=approve&chosen={again.review_id}"):
        assert "has changed since an earlier approval" in page
    first, second = api("/api/v1/reviews").json()["items"]
    assert first["elsewhere"]["redefined"] is False
    assert second["elsewhere"] == {
        "door": "mcp",
        "server": "bank",
        "thread": "order 1",
        "context": None,
        "redefined": True,
        "lapses_at": None,
    }
    assert "runs elsewhere MCP server bank" in read("/runs")
    where = {"thread": "order 1", "doors": ["mcp"], "servers": ["bank"], "blocked_at": None}
    assert api(f"/api/v1/runs/{again.run_id}").json()["elsewhere"] == where


@pytest.mark.parametrize(
    ("fate", "on_run", "on_row"),
    [
        ("uncollected", "its caller has not collected the approval", "Not collected yet"),
        ("lapsed", "The approval of pay lapsed", "Lapsed, not run"),
        ("withdrawn", "The call of pay was withdrawn", "Withdrawn, not run"),
        ("not_run", "No call was in flight", "Not run"),
    ],
)
def test_an_approval_that_was_not_used_says_why(caller, people, api, read, fate, on_run, on_row):
    answer = caller.ask()
    caller.decide(answer)
    if fate == "lapsed":
        let_pass(minutes=61)
        caller.ask()
        # This one must not pass for the call that was approved.
        caller.set_policy(IRREVERSIBLE, rule("allow"))
        caller.report(caller.ask(call_id="two"))
        assert 'The rule "the rule" allowed it' in read("/oversight/unseen")
        assert on_row in read("/decisions?q=lapsed")
    elif fate == "withdrawn":
        closing.withdraw(answer.id, "Its caller cancelled it.")
    elif fate == "not_run":
        cancel(people, answer)
    page = read(f"/runs/{answer.run_id}")
    assert on_run in page
    assert ("has not collected" in page) == (fate == "uncollected")
    assert ("did not run" in read(f"/?review={answer.review_id}")) == (fate != "uncollected")
    assert on_row in read("/decisions")
    [row] = api("/api/v1/decisions").json()["items"]
    assert (row["unused"], row["outcome"]) == (fate, None)


def test_the_timeline_shows_results_masked_and_cut(caller, client, read):
    caller.set_policy('[tools.pay]\nmask = ["card"]\n', rule("allow"))
    answer = caller.ask(args={"card": CARD}, thread=f"for {CARD}", context=CARD)
    caller.report(answer, result={"receipt": f"Paid with {CARD}"})
    for number in range(21):
        later = caller.ask(number, str(number), thread=f"for {CARD}")
        caller.report(later, result=f"Result {number}. " + "word " * 2000 + CARD)
    page = read(f"/runs/{answer.run_id}")
    assert "shop asked to run pay" in page
    assert "Paid with [masked:" in page
    assert ("Result 0." in page, "Result 1." in page) == (False, True)
    assert (page.count("Open its result"), page.count("Open the whole")) == (1, 20)
    seq = AuditEntry.objects.filter(action="effect.succeeded").order_by("seq")[1].seq
    unread = whole(client.get(f"/runs/{answer.run_id}/texts/result-{seq}"))
    assert unread.startswith("Result 0.")
    assert CARD not in page + unread + read("/runs")


def test_the_timeline_has_an_mcp_results_text_and_a_denied_calls_arguments(caller, read):
    content = [{"type": "text", "text": "On branch main\nNothing to commit"}]
    caller.report(caller.started(**GATEWAY), result={"content": content})
    caller.set_policy(rule("deny"))
    page = read(f"/runs/{caller.ask(4321).run_id}")
    assert "resultOn branch main Nothing to commit" in page
    assert "amount4321" in page


def test_an_unknown_outcome_promises_no_second_run(caller, read):
    caller.report(caller.started(context="For the rent"), "unknown", error="It timed out.")
    review = Review.objects.get(kind="unknown_outcome")
    card = read(f"/?review={review.pk}")
    assert "For the rent" in card
    for page in card, read(f"/reviews/bulk?type=did_not_happen&chosen={review.pk}"):
        assert "Its caller has to ask again" in page
        assert not re.search("runs again|Run it again|The model (is told|gets)", page)


@pytest.mark.parametrize(
    ("door", "outcome", "words"),
    [
        (None, None, "No call was in flight"),
        ({}, None, "Interlock could not stop it"),
        (GATEWAY, "failed", "is known to have ended"),
        (GATEWAY, "unknown", "Interlock could not stop it"),
    ],
)
def test_a_cancel_claims_only_what_is_known(caller, people, read, door, outcome, words):
    answer = caller.ask() if door is None else caller.started(**door)
    for path in f"/runs/{answer.run_id}", f"/runs/bulk?chosen={answer.run_id}":
        assert "It does not stop the agent itself" in read(path)
    cancel(people, answer)
    if outcome:
        assert "waits for its calls in flight" in read(f"/runs/{answer.run_id}")
        caller.report(answer, outcome)
    page = read(f"/runs/{answer.run_id}")
    assert words in page
    assert "runs elsewhere, and was not stopped" in page
    assert not re.search("confirmed stopped|worker|processes", page + read("/audit"))


def test_a_stale_page_does_not_release_a_newer_block(caller, client, people, api, read):
    run = cancel(people, caller.ask())
    assert "1 blocked thread" in read("/runs")
    stale = form_with("Release thread", client.get("/blocked"))
    [block] = api("/api/v1/blocks").json()["items"]
    assert (block["name"], block["run_id"]) == ("order 1", str(run.pk))
    assert 'interlock_blocked_threads{agent="shop"} 1' in api("/metrics").text
    address, seen = f"/api/v1/threads/{run.thread_id}/unblock", {"blocked_at": block["blocked_at"]}
    assert api(address, seen).json()["blocked_at"] is None
    assert "No thread is blocked" in read("/blocked")

    newer = cancel(people, caller.ask(call_id="two"))
    assert api(address, seen).status_code == 409
    refused = stale.send(client)
    assert (refused.status_code, "blocked again" in refused.text) == (409, True)
    assert caller.ask(call_id="three").verdict == "refused"
    assert "Release thread" not in read(f"/runs/{run.pk}")

    form_with("Release thread", client.get(f"/runs/{newer.pk}")).send(client)
    assert caller.ask(call_id="four").verdict == "pending"
    assert "ana released the blocked thread" in read(f"/runs/{newer.pk}")


def test_idle_time_is_no_runaway_and_its_end_is_no_success(caller, api, read):
    answer = caller.started()
    caller.report(answer)
    let_pass(minutes=59)
    run = Run.objects.get()
    assert progress.spent(run)["active_time"] == run.active_time
    assert progress.runaway_signs(run) == []
    assert not Run.objects.filter(progress.is_runaway()).exists()
    assert 'interlock_agent_workers{agent="shop"}' not in api("/metrics").text

    close_idle()
    page = read(f"/runs/{run.pk}")
    assert "does not say whether the agent succeeded" in page
    assert not re.search("Succeeded|Attempt|Tokens|Conversation", page)
    assert "Closed" in read("/runs").partition("Stop switch")[2]
    assert "run.succeeded" in read("/audit?q=closed")
    [root] = [span for span in spans.between(0, 10**9) if span.parent_id is None]
    assert root.attributes["interlock.elsewhere"] is True
    assert "interlock.tokens" not in root.attributes


def test_what_needs_a_hosted_agent_is_refused(caller, client, api, read):
    store_tables.create()
    caller.set_policy('[tools.pay]\ncompensate = "bank:refund"')
    caller.report(caller.started())
    close_idle()
    run, effect = Run.objects.get(), Effect.objects.get()
    thread = f"/langgraph/threads/{run.thread_id}"
    start = {"agent": "billing", "input": {}, "thread_id": str(run.thread_id)}
    for path, body, status in (
        (f"/api/v1/effects/{effect.pk}/compensate", {}, 409),
        ("/api/v1/runs", start, 409),
        ("/api/v1/schedules", start | {"schedule": "0 9 * * *"}, 409),
        (thread, None, 404),
        (f"{thread}/state", None, 404),
        (f"{thread}/runs", None, 404),
        (f"{thread}/history", {}, 404),
        (f"{thread}/state", {"as_node": "__end__"}, 404),
    ):
        refusal = api(path, body)
        assert (refusal.status_code, "runs elsewhere" in refusal.text) == (status, True), path
    assert api(f"{thread}/runs", {"assistant_id": "billing", "input": {}}).status_code in (404, 409)
    assert api("/langgraph/threads/search", {}).json() == []
    assert "cannot undo it" in read(f"/effects/{effect.pk}/compensate")
    assert "Compensate" not in read(f"/runs/{run.pk}")
    assert client.post("/agents/start", {"agent": "shop", "input": "{}"}).status_code in (404, 409)
    assert client.get(f"/runs/{run.pk}/conversation").url == f"/runs/{run.pk}"
    assert client.get(f"/threads/{run.thread_id}").url == f"/runs?thread={run.thread_id}"
    assert Run.objects.count() == 1


def test_the_built_in_rule_is_listed_counted_and_replayed(caller, read):
    caller.set_policy('[tools.look]\neffect = "read_only"')
    caller.ask()
    caller.ask(call_id="two", tool="look")
    assert re.search("review by default Review.* 1 call", read("/rules"))
    assert "review by default" in read("/agents/shop/contract")
    assert "shop" in read("/stop")
    assert "Agents that run elsewhere shop" in read("/agents")

    def changes(text):
        draft, since = reading.parse(text, "The draft").rules, timezone.now() - timedelta(days=1)
        report = draft_report.of(draft, draft_policy.replay(draft, since=since), examples=1)
        return [(each.tool, each.was, each.now) for each in report.changes]

    assert changes("") == []
    assert changes(rule("allow")) == [
        ("pay", "no rule, so reviewed by default", 'allow ("the rule")')
    ]


def test_a_notice_says_where_its_agent_runs_and_quotes_no_claim(caller):
    events = '["review.opened", "run.succeeded"]'
    hook = 'webhook = "https://ledger.example/hook"\nsecret = "INTERLOCK_NOTIFY_SECRET"'
    caller.set_policy(f'[[notify]]\nname = "ledger"\n{hook}\nevent = {events}')
    caller.decide(caller.ask(**GATEWAY, **CLAIMS), "reject")
    close_idle()
    to = Destination(name="ledger", channel=Channel.WEBHOOK)
    opened, closed = (
        contents.compose(each, to, "") for each in Delivery.objects.order_by("created_at")
    )
    assert "runs elsewhere, and calls through the MCP server bank" in wording.body(opened)
    assert not re.search("CFO|Harmless|order 1", repr(opened))
    assert wording.title(closed) == "A run of shop was closed after an hour without calls"


def test_a_card_opens_whatever_its_schema_refers_to(caller, read):
    schema = {"$defs": {"any": True}, "properties": {"amount": {"$ref": "#/$defs/any"}}}
    assert "#/$defs/any" in read(f"/?review={caller.ask(schema=schema).review_id}")


def test_a_masked_number_does_not_make_a_claim_of_an_inferred_schema(caller, read):
    caller.set_policy('[tools.pay]\nmask = ["amount"]')
    assert "Schema" not in read(f"/?review={caller.ask().review_id}")


def test_empty_pages_offer_to_start_only_where_an_agent_is_hosted(read):
    offers = {"/": "Start a run", "/runs": "Start a run", "/schedules": "Create a schedule"}
    assert all(offer in read(path) for path, offer in offers.items())
    Worker.objects.update(agents=[])
    assert not any(offer in read(path) for path, offer in offers.items())


def test_the_timeline_says_what_a_held_call_needs(caller, read):
    assert "It needs 1 approval." in read(f"/runs/{caller.ask().run_id}")


def test_the_pages_about_threads_are_under_runs(caller, client, people):
    thread_id = Run.objects.get(pk=caller.ask().run_id).thread_id
    client.force_login(people.ana)
    for path in "/blocked", f"/threads/{thread_id}/erase":
        assert '<a href="/runs" aria-current="page">' in client.get(path).text
