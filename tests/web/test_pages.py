import uuid

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from interlock.accounts.people import add_person
from interlock.governance.calls import guard
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Run
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Failed, Paused
from interlock.protocol.states import Role
from interlock.protocol.wire import Note, Said
from interlock.runs import transcript, workers
from tests.support import rows
from tests.support.console import PASSWORD

HTMX = {"HX-Request": "true"}
HOSTILE = "<img src=x onerror=alert(1)>"


def sign_in(client, name, password=PASSWORD):
    return client.post("/accounts/login/", {"login": name, "password": password})


def post_card(client, review, **fields):
    return client.post(f"/reviews/{review.pk}/decision", fields, headers=HTMX)


@pytest.mark.parametrize("path", ["/", "/runs", "/agents", "/audit"])
def test_a_stranger_is_sent_to_sign_in(client, db, path):
    assert client.get(path).url == f"/accounts/login/?next={path}"


def test_a_reviewer_lands_in_the_inbox(client, people):
    assert sign_in(client, "rosa").url == "/"
    assert client.get("/").status_code == 200


def test_guessing_is_throttled_even_for_the_right_password(client, people):
    for _ in range(5):
        assert "not correct" in sign_in(client, "rosa", "guess").text
    assert "Too many failed" in sign_in(client, "rosa").text
    assert client.get("/").status_code == 302


def test_nobody_can_sign_up(client, db):
    assert client.get("/accounts/signup/").status_code == 404


@pytest.mark.parametrize(
    ("who", "links"),
    [
        ("rosa", ["Inbox", "Runs", "Agents"]),
        ("aldo", ["Runs", "Agents", "Audit"]),
        ("ana", ["Inbox", "Runs", "Agents", "Audit"]),
    ],
)
def test_the_navigation_shows_what_the_roles_allow(client, people, who, links):
    client.force_login(getattr(people, who))
    page = client.get("/runs").text
    assert [
        name for name in ("Inbox", "Runs", "Agents", "Audit") if f"</svg>{name}<" in page
    ] == links


def test_pages_hold_the_same_rules_as_the_api(client, people):
    [review] = rows.waiting(people.otto)
    client.force_login(people.quinn)
    assert "transfer" not in client.get("/").text
    for path in (
        f"/runs/{review.run_id}",
        f"/?review={review.pk}",
        "/audit",
        "/audit/1",
        "/people",
        "/people/1",
        "/workers",
        "/stop",
        "/unknown",
    ):
        assert client.get(path).status_code == 403
    client.force_login(people.aldo)
    assert post_card(client, review, type="approve").status_code == 403
    assert client.post(f"/runs/{review.run_id}/cancel").status_code == 403
    assert client.post("/agents/start", {"agent": "billing", "message": "x"}).status_code == 403
    assert (rows.status(review), Run.objects.count()) == ("pending", 1)


def test_a_post_without_the_csrf_token_decides_nothing(people):
    [review] = rows.waiting(people.otto)
    client = Client(enforce_csrf_checks=True)
    client.force_login(people.rosa)
    assert post_card(client, review, type="approve").status_code == 403
    assert rows.status(review) == "pending"


def test_the_content_security_policy_allows_nothing_inline(client, db):
    policy = client.get("/accounts/login/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "style-src 'self'"} <= set(
        policy.split("; ")
    )


def test_an_unknown_host_is_told_the_fix(client, db):
    assert "INTERLOCK_ALLOWED_HOSTS" in client.get("/", headers={"host": "other.invalid"}).text


def test_a_bad_edit_comes_back_with_its_draft_and_message(client, people):
    [review] = rows.waiting(people.otto)
    client.force_login(people.rosa)
    answer = post_card(client, review, type="edit", **{"arg-0": "1.5", "arg-1": "my memo"})
    assert answer.status_code == 422
    assert all(part in answer.text for part in ('value="1.5"', 'value="my memo"', "whole number"))
    assert rows.status(review) == "pending"


def test_the_loser_of_a_race_sees_the_winner_and_keeps_the_draft(client, people):
    [review] = rows.waiting(people.otto)
    deciding.decide(person=people.remy, review_id=review.pk, body={"type": "approve"})
    client.force_login(people.rosa)
    answer = post_card(client, review, type="reject", message="my reason")
    assert answer.status_code == 409
    assert all(part in answer.text for part in ("Approved by remy", "my reason"))


def test_an_ended_session_gets_a_line_and_not_a_page(client, people):
    answer = post_card(client, rows.waiting(people.otto)[0], type="approve")
    assert (answer.status_code, answer.text[:22]) == (401, "Your session has ended")


@pytest.mark.parametrize(("format", "value"), [("text", "42"), ("json", 42)])
def test_a_question_is_answered_in_the_chosen_format(client, people, format, value):
    [review] = rows.waiting(people.quinn, rows.question())
    client.force_login(people.quinn)
    assert post_card(client, review, type="respond", value="42", format=format).status_code == 200
    review.refresh_from_db()
    assert review.decision_value == value


def test_text_from_models_and_tools_stays_text_on_every_page(client, people):
    attempt = rows.running(people.otto)
    fields = dict.fromkeys(("key", "namespace", "role", "name", "text", "model"), HOSTILE)
    transcript.note(attempt, Note([[Said(**fields, is_error=False, tool_calls=[])]]))
    args = {HOSTILE: HOSTILE + "\0\ud800", "items": [HOSTILE]}
    call = rows.call(tool=HOSTILE, args=args, description=HOSTILE, namespace=HOSTILE, schema={})
    run = rows.end(attempt, Paused([call, rows.question(HOSTILE)]))
    failed = rows.end(rows.running(people.otto), Failed(HOSTILE, trace=HOSTILE))
    client.force_login(people.ana)
    opened = AuditEntry.objects.filter(action="review.opened").earliest("seq")
    for path in ("/", f"/runs/{run.pk}", f"/runs/{failed.pk}", "/audit", f"/audit/{opened.seq}"):
        page = client.get(path).text
        assert "&lt;img src=x" in page
        assert "<img src=x" not in page


@pytest.mark.parametrize(
    "path",
    [
        "/?review=x",
        "/runs?thread=x",
        "/runs?cursor=x",
        "/audit?run=x",
        "/audit?cursor=%00",
        "/audit?since=1/2/2030",
    ],
)
def test_a_bad_filter_is_explained(client, people, path):
    client.force_login(people.ana)
    answer = client.get(path)
    assert answer.status_code == 422
    assert "This is not" in answer.text


@pytest.mark.parametrize(
    "path", ["/", "/runs", "/unknown", "/agents", "/audit", "/people", "/workers"]
)
def test_a_list_page_makes_no_more_queries_for_more_rows(client, people, path):
    def queries_after_adding(count):
        for _ in range(count):
            [review] = rows.waiting(people.otto)
            deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "reject"})
            rows.waiting(people.otto)
            attempt = rows.running(people.otto)
            guard.begin(attempt, rows.begin())
            rows.end(attempt, Failed("Boom."))
            name = uuid.uuid4().hex
            add_person(name, roles=[Role.REVIEWER], password=None)
            workers.publish([AgentInfo(name=name)])
            catalogue = Catalogue([AgentInfo(name=name)], {}, [])
            workers.beat(uuid.uuid4(), name=name, catalogue=catalogue, ready=True, slots=1)
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        return len(captured)

    client.force_login(people.ana)
    assert queries_after_adding(1) == queries_after_adding(6)


def test_a_thread_of_two_thousand_messages_shows_its_latest_and_offers_the_rest(client, people):
    attempt = rows.running(people.otto)
    fields = {"namespace": "", "role": "ai", "name": "", "is_error": False, "model": ""}
    transcript.note(
        attempt,
        Note([[Said(**fields, key=str(n), text=f"line {n}.", tool_calls=[]) for n in range(2000)]]),
    )
    client.force_login(people.otto)
    page = client.get(f"/runs/{attempt.run_id}").text
    assert ("line 1999." in page, "line 0." in page, "Show earlier" in page) == (True, False, True)
    assert "line 0." in client.get(f"/runs/{attempt.run_id}?steps=5000").text


def test_a_bulk_decision_reports_each_cards_own_result(client, people):
    cards = rows.waiting(
        people.otto, rows.call("a"), rows.call("b"), rows.call("c", allowed=("reject",))
    )
    form = {"type": "approve", "chosen": [card.pk for card in cards]}
    client.force_login(people.rosa)
    assert "Approve 3 cards?" in client.post("/reviews/bulk", form).text
    deciding.decide(person=people.remy, review_id=cards[1].pk, body={"type": "reject"})
    results = client.post("/reviews/bulk", form | {"confirmed": "yes"}).text
    assert all(
        part in results for part in ("Approved by rosa", "already rejected by remy", "allows only")
    )
    assert [rows.status(card) for card in cards] == ["decided", "decided", "pending"]
