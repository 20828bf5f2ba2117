import pytest
from django.test import Client

from interlock.actions import reviews, transcript
from interlock.models import AuditEntry, Run
from interlock.protocol.wire import Failed, Paused, Said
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
    for path in (f"/runs/{review.run_id}", f"/?review={review.pk}", "/audit", "/audit/1"):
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
    reviews.decide(person=people.remy, review_id=review.pk, body={"type": "approve"})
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
    transcript.note(attempt, [Said(**fields, is_error=False, tool_calls=[])])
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
    "path", ["/?review=x", "/runs?thread=x", "/runs?cursor=x", "/audit?run=x", "/audit?cursor=%00"]
)
def test_a_bad_filter_is_explained(client, people, path):
    client.force_login(people.ana)
    answer = client.get(path)
    assert answer.status_code == 422
    assert "This is not" in answer.text
