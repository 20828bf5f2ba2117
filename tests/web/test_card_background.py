"""What a card tells beside its call."""

import json
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from interlock.accounts.people import create_token
from interlock.governance.calls import refusals
from interlock.governance.masks import masking
from interlock.governance.reviews import precedents
from interlock.governance.reviews.deciding import decide
from interlock.models import AuditEntry, Preview, Run
from interlock.protocol import masks
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.previews import Previewed
from interlock.protocol.wire import Note, Said
from interlock.runs import lifecycle, retention, transcript
from tests.support import rows, store_tables

BALANCE = Previewed({"before": {"balance": 1000}, "after": {"balance": 100}})


@pytest.fixture
def card(client, people):
    def as_seen(review, by="rosa"):
        client.force_login(getattr(people, by))
        page = client.get(f"/?review={review.pk}").text
        return page[page.index("<article") :]

    return as_seen


def say(attempt, *texts, role="ai"):
    fields = {"namespace": "", "name": "", "model": "", "is_error": False, "tool_calls": []}
    said = [Said(key=f"{attempt.pk}{text}", role=role, text=text, **fields) for text in texts]
    transcript.note(attempt, Note([said]))


def started(people, input, thread_id=None):
    run = lifecycle.start_run(person=people.otto, agent="billing", input=input, thread_id=thread_id)
    return rows.claim(run)[0]


def paused(attempt, *questions):
    return rows.end(attempt, Paused(list(questions or [rows.call()]))).reviews.latest("created_at")


def asked(people, question=None):
    """A card on which the rules have ruled."""
    attempt, question = rows.running(people.otto), question or rows.call()
    refusals.answer(attempt, [question])
    return paused(attempt, question)


@pytest.mark.parametrize("steps", [0, 40])
def test_the_request_shows_once_however_much_came_after_it(client, people, card, steps):
    attempt = rows.running(people.otto)
    say(attempt, "Pay the invoice", role="human")
    say(attempt, *(f"Step {n}." for n in range(steps)))
    review = paused(attempt)
    assert card(review).count("Pay the invoice") == 1
    on_run_page = client.get(f"/runs/{review.run_id}").text.partition("<article")[2]
    assert "Pay the invoice" in on_run_page.partition("</article>")[0]


def test_a_follow_up_shows_what_was_asked_before(people, card):
    first = rows.running(people.otto)
    say(first, "Pay the invoice", role="human")
    rows.end(first, Succeeded({}))
    page = card(paused(started(people, {"messages": "Yes, do it"}, first.run.thread_id)))
    assert page.index("Pay the invoice") < page.index("Yes, do it")


def test_a_request_that_is_no_message_or_is_very_long_shows_too(client, people, card):
    assert "Overdue" in card(paused(started(people, {"email_input": {"subject": "Overdue"}})))
    review = paused(started(people, {"messages": "Read this. " + "word " * 20_000}))
    page = card(review)
    assert ("Read this. word" in page, len(page) < 20_000) == (True, True)
    assert f"/runs/{review.run_id}/" in page.partition("Open the whole input")[0][-150:]


def test_votes_show_with_their_reasons_also_after_an_edit(client, people, card):
    rows.set_rule('then = "review"\napprovals = 3')
    review = asked(people)
    reason = {"type": "approve", "message": "Checked <the> PO"}
    decide(person=people.rosa, review_id=review.pk, body=reason)
    page = card(review, "remy")
    assert ("Checked &lt;the&gt; PO" in page, "no longer counts" in page) == (True, False)
    assert "Checked &lt;the" in client.get(f"/reviews/bulk?type=approve&chosen={review.pk}").text
    edit = {"type": "edit", "args": {"amount": 5}, "message": "Only the fee"}
    decide(person=people.remy, review_id=review.pk, body=edit)
    rosas, remys = card(review, "ana").split("<b>remy</b>")
    assert ("no longer counts" in rosas, "Checked &lt;the" in rosas) == (True, True)
    assert ("no longer counts" in remys, "Only the fee" in remys) == (False, True)


def test_only_what_people_decided_is_a_precedent(people, card):
    def decided(body, *questions):
        first, *_ = rows.waiting(people.otto, *questions)
        return decide(person=people.remy, review_id=first.pk, body=body)

    granted = {"type": "approve", "grant": {}}
    twins = [rows.call(key, effect_kind="undeclared") for key in "ab"]
    assert decided(granted, *twins).run.reviews.exclude(grant=None)
    decided({"type": "edit", "args": {"amount": 1}})
    decided({"type": "reject", "message": "Wrong account"})
    decided({"type": "reject"}, rows.call(tool="ship"))
    elsewhere = decided({"type": "reject"}).run_id
    Run.objects.filter(pk=elsewhere).update(agent="another")
    rows.set_rule('when = "args.amount == 13"\nthen = "deny"')
    assert decided({"type": "edit", "args": {"amount": 13}}).closed_by == 'the rule "the rule"'

    [review] = rows.waiting(people.quinn)
    decided({"type": "respond", "message": "Later than the card"})
    page = card(review)
    for words in "1 approved", "1 edited and approved", "1 rejected", "last 3 ", "Wrong account":
        assert words in page
    assert not any(words in card(review, "quinn") for words in ("decided this", "Wrong account"))


def test_precedents_read_few_rows_of_a_long_history(people):
    [review] = rows.waiting(people.otto)
    decide(person=people.rosa, review_id=review.pk, body={"type": "approve"})
    with connection.cursor() as cursor:
        cursor.execute(
            """
            INSERT INTO interlock_review
            SELECT copy.* FROM interlock_review AS one, generate_series(1, 6000) AS n,
                jsonb_populate_record(one, jsonb_build_object(
                    'id', gen_random_uuid(), 'tool', 'tool ' || n % 3,
                    'closed_at', now() + n * interval '1s'
                )) AS copy;
            ANALYZE interlock_review
            """
        )
        later = timezone.now() + timedelta(days=1)
        for tool in "transfer", "tool 1", "new":
            cursor.execute(f"EXPLAIN ANALYZE {precedents._LATEST}", [[tool], [later]])
            plan = "\n".join(line for (line,) in cursor.fetchall())
            assert "Index Scan Backward using review_precedents" in plan
            assert max(map(int, re.findall(r"actual .* rows=(\d+)", plan))) <= 200
    found = precedents.before([(tool, later) for tool in ("transfer", "tool 1", "new")])
    counts = {tool: len(each.decisions) for (_, tool, _), each in found.items()}
    assert counts == {"transfer": 1, "tool 1": 50}


def test_a_preview_says_what_it_is_about_and_is_kept_from_the_requester(client, people, card):
    rows.set_rule('then = "review"\napprovals = 2')
    attempt = rows.running(people.quinn)
    refusals.answer(attempt, [rows.call()])
    review = paused(attempt, rows.call(preview=BALANCE))
    page = card(review)
    assert page.index(">1000<") < page.index(">100<") < page.index("that it proposed, as of 20")
    assert "edited since" not in page
    assert ">1000<" in client.get(f"/reviews/bulk?type=approve&chosen={review.pk}").text
    assert "balance" not in card(review, "quinn")
    decide(person=people.remy, review_id=review.pk, body={"type": "edit", "args": {"amount": 1}})
    assert "edited since, and the preview does not" in card(review)


@pytest.mark.parametrize(
    ("previewed", "shown"),
    [
        (Previewed("<b>3</b> rows"), "&lt;b&gt;3&lt;/b&gt; rows"),
        (Previewed(0), ">0<"),
        (Previewed({"before": 7, "after": None, "fee": "none due"}), "none due"),
        (Previewed({"before": None, "after": {"name": "Al"}}), "not there"),
        (Previewed({"before": "a\nb\n", "after": "a\nc\n"}), "<del>b</del><ins>c</ins>"),
        (Previewed(problem="It broke."), "The preview failed."),
    ],
)
def test_any_preview_is_shown(people, card, previewed, shown):
    [review] = rows.waiting(people.otto, rows.call(preview=previewed))
    assert shown in card(review).partition("What it would change")[2].partition("</section>")[0]


def test_previews_and_reasons_are_masked_and_a_preview_is_pruned(people, card):
    rule = '[[rules]]\nname = "two"\ntool = "transfer"\nthen = "review"\napprovals = 2'
    rows.set_policy(f'[tools.transfer]\nmask = ["memo"]\n{rule}')
    value = {"before": {"memo": "old-1111"}, "after": "is new-2222", "note": "late-3333"}
    review = asked(people, rows.call(args={"memo": "new-2222"}, preview=Previewed(value)))
    reason = {"type": "approve", "message": "new-2222 and late-3333"}
    decide(person=people.rosa, review_id=review.pk, body=reason)
    masking.hide_args(review.run, "transfer", {"memo": "late-3333"})
    page = card(review, "remy")
    assert "What it would change" in page
    assert not any(secret in page for secret in ("old-1111", "new-2222", "late-3333"))
    assert "new-2222" not in str(AuditEntry.objects.get(action="review.voted").detail)
    store_tables.create()
    retention.forget_conversation(review.run.thread_id)
    assert not Preview.objects.exists()


@pytest.mark.parametrize(
    ("memo", "before", "after", "stored"),
    [
        ("KEY=new\n", "KEY=old\n", "KEY=new\n", ("*", "*")),
        ("new-2222", "KEY=old", "KEY=new-2222", ("*", "KEY=*")),
        ("new-2222", None, "new-2222", (None, "*")),
        ("", "KEY=old", "", ("*", "*")),
        (1234, 9876, 1234, ("*", "*")),
        ({"a": 12}, {"a": 34, "b": 56}, {"a": 12}, ("*", "*")),
        ("new-2222", ["old", "x"], ["x", "new-2222"], ("*", ["x", "*"])),
        (
            "new-2222",
            {"key": "old", "gone": "old", "size": 3},
            {"key": "new-2222", "size": 8},
            ({"key": "*", "gone": "*", "size": 3}, {"key": "*", "size": 8}),
        ),
        ("new-2222", 100, 70, (100, 70)),
    ],
)
def test_what_a_masked_value_replaces_is_hidden(people, memo, before, after, stored):
    rows.set_policy('[tools.transfer]\nmask = ["memo"]')
    pair = {"before": before, "after": after}
    asked(people, rows.call(args={"memo": memo}, preview=Previewed(pair | {"files": [pair]})))
    found = json.loads(masks.PLACEHOLDER.sub("*", json.dumps(Preview.objects.get().value)))
    hidden = dict(zip(pair, stored, strict=True))
    assert found == hidden | {"files": [hidden]}


def test_a_spent_limit_is_shown_on_the_card_and_in_bulk(client, people, card):
    rows.set_rule('then = "allow"\nlimit = { sum = "amount", at_most = 20, per = "1h" }')
    review = asked(people)
    pages = card(review), client.get(f"/reviews/bulk?type=approve&chosen={review.pk}").text
    for page in pages:
        assert ("Past a limit" in page, page.count("would make it 900")) == (True, 1)


def test_only_somebody_who_may_decide_is_told_that_they_are_asked(people, card):
    [review] = rows.waiting(people.quinn)
    assert "Why you are asked" in card(review)
    assert "Why it was asked" in card(review, by="quinn")


def test_the_api_has_the_preview_and_the_reasons_as_masked_as_the_card(client, people):
    rule = '[[rules]]\nname = "two"\ntool = "transfer"\nthen = "review"\napprovals = 2'
    rows.set_policy(f'[tools.transfer]\nmask = ["memo"]\n{rule}')
    attempt = rows.running(people.quinn)
    question = rows.call(args={"memo": "new-2222"}, preview=Previewed("Sets new-2222, late-3333"))
    refusals.answer(attempt, [question])
    review = paused(attempt, question)
    reason = {"type": "approve", "message": "Saw new-2222, late-3333"}
    decide(person=people.rosa, review_id=review.pk, body=reason)
    masking.hide_args(review.run, "transfer", {"memo": "late-3333"})

    def get(path, by="remy"):
        return client.get(f"/api/v1/reviews/{path}", headers={"x-api-key": create_token(by)})

    [vote] = get(review.pk).json()["votes"]
    assert (vote["voter"], masks.PLACEHOLDER.sub("*", vote["message"])) == ("rosa", "Saw *, *")
    preview = get(f"{review.pk}/preview").json()["preview"]
    assert masks.PLACEHOLDER.sub("*", preview["value"]) == "Sets *, *"
    assert get(f"{review.pk}/preview", by="quinn").status_code == 403
    assert get(f"{asked(people).pk}/preview").json() == {"preview": None}
