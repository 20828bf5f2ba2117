"""Any form that is sent twice acts once, and gets the same answer."""

import copy
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from interlock.accounts.people import change_person
from interlock.conf import variables
from interlock.idempotency import api_requests, sent_forms
from interlock.models import AuditEntry, Run, Token
from interlock.models.receipts import SentForm
from interlock.protocol.errors import Conflict
from interlock.web.views import agents
from tests.support.console import PASSWORD
from tests.support.forms import form_with, forms_of
from tests.support.sign_on import code_of
from tests.web.test_access import TABLE, filled, ids  # noqa: F401

# test_access.py makes sure that its table has every route.
PAGE_ROWS = [row for row in TABLE if not re.match(r"\w+ /(api|langgraph|metrics)", row[0])]
POSTS = [row for row in PAGE_ROWS if row[0].startswith("POST")]
# The other rows name the status with which they are refused.
CARRIED_OUT = [row for row in POSTS if len(row) < 4]
# A preview changes nothing, and each download is an export of its own.
NOT_REMEMBERED = ("POST /reviews/{review}/diff", "POST /audit/export", "POST /oversight/export")


def answer_of(response):
    return response.status_code, response.get("Location"), response.text


def count(action):
    return AuditEntry.objects.filter(action=action).count()


def same_browser(client):
    """With the cookies that it has now, as for a request that leaves before an answer is back."""
    other = Client()
    other.cookies = copy.deepcopy(client.cookies)
    return other


@pytest.fixture
def composer(client, people):
    client.force_login(people.otto)
    return form_with("Message for billing", client.get("/agents"))


def test_every_form_in_a_template_has_the_tag_that_gives_it_a_key():
    found = 0
    for path in variables.shipped("templates").rglob("*.html"):
        for form in re.findall(r"<form\b.*?(?:</form>|\Z)", path.read_text(), re.DOTALL):
            if re.search(r"method=.?post|hx-post", form, re.IGNORECASE):
                assert "{% csrf_token %}" in form, path
                found += 1
    assert found > 20


def test_each_load_of_a_page_gives_its_forms_a_new_key(client, people, ids):  # noqa: F811
    client.force_login(people.ana)
    paths = [filled(row[0], ids)[4:] for row in PAGE_ROWS if row[0].startswith("GET")]
    keys = []
    for path in paths * 2:
        keys += {form.fields["form_key"][0] for form in forms_of(client.get(path))}
    assert len(set(keys)) == len(keys) > 20
    assert all(keys)


def test_every_route_that_takes_a_form_looks_for_an_earlier_sending(people, ids, monkeypatch):  # noqa: F811
    def found(digest):
        raise Conflict("Sent before.")

    monkeypatch.setattr(sent_forms, "claim", found)
    unguarded = [
        request
        for request, *_ in POSTS
        if "Sent before." not in Client().post(filled(request, ids)[5:], {"form_key": "k"}).text
    ]
    # The second only leads to the identity provider.
    assert unguarded == ["POST /reviews/{review}/diff", "POST /accounts/oidc/login/"]


@pytest.mark.parametrize("row", CARRIED_OUT, ids=lambda row: row[0])
def test_a_route_that_is_sent_the_same_form_twice_acts_once(client, people, ids, row):  # noqa: F811
    # Not even the admin may edit the operator's schedule.
    client.force_login(people.ana if "ana" in row[1] else people.otto)
    path = filled(row[0], ids).split()[1]
    body = filled((*row, {})[2], ids) | {"form_key": "of-one-page"}
    first = client.post(path, body)
    entries = AuditEntry.objects.count()
    assert first.status_code < 400
    assert SentForm.objects.exists() == (row[0] not in NOT_REMEMBERED)
    if row[0] not in NOT_REMEMBERED:
        assert answer_of(client.post(path, body)) == answer_of(first)
        assert AuditEntry.objects.count() == entries


def test_another_text_another_page_or_no_key_is_another_sending(client, composer):
    for typed in ("One", "One", "Two"):
        composer.send(client, message=typed)
    form_with("Message for billing", client.get("/agents")).send(client, message="One")
    assert Run.objects.count() == 3
    for _ in range(2):
        client.post("/agents/start", {"agent": "billing", "message": "One"})
    assert Run.objects.count() == 5


def test_a_repeat_waits_for_a_first_sending_that_is_under_way(committed, monkeypatch):
    client = Client()
    client.force_login(committed.otto)
    form = form_with("Message for billing", client.get("/agents"))
    all_wait, waiting, start_run = threading.Event(), set(), agents.start_run

    def wait(seconds):
        waiting.add(threading.get_ident())
        if len(waiting) == 3:
            all_wait.set()
        time.sleep(seconds)

    def slow_start(**arguments):
        assert all_wait.wait(30)
        return start_run(**arguments)

    def send(_):
        try:
            return answer_of(form.send(same_browser(client), message="Pay"))
        finally:
            connection.close()

    monkeypatch.setattr(sent_forms, "time", SimpleNamespace(sleep=wait))
    monkeypatch.setattr(agents, "start_run", slow_start)
    with ThreadPoolExecutor(4) as pool:
        answers = set(pool.map(send, range(4)))
    assert answers == {(302, f"/threads/{Run.objects.get().thread_id}", "")}


def test_a_refused_form_can_be_sent_again(client, composer):
    client.post("/stop", {"agent": "billing"})
    assert composer.send(client, message="Pay").status_code == 409
    client.post("/stop/release", {"agent": "billing"})
    assert composer.send(client, message="Pay").status_code == 302


def test_a_form_that_broke_off_is_not_carried_out_again(client, composer, monkeypatch):
    monkeypatch.setattr(agents, "reverse", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        composer.send(client, message="Pay")
    again = composer.send(client, message="Pay")
    assert (again.status_code, Run.objects.count()) == (409, 1)
    assert "may have been carried out" in again.text


def test_a_repeat_shows_its_toast_once(client, people):
    client.force_login(people.rosa)
    form = form_with("Save time zone", client.get("/account"))
    for sendings in (2, 1):
        for _ in range(sendings):
            form.send(client, time_zone="Europe/Oslo")
        assert client.get("/account").text.count("Times are now shown in Europe/Oslo") == 1


def test_a_secret_is_repeated_only_briefly_to_its_owner_and_not_stored_readable(client, people):
    client.force_login(people.rosa)
    form = form_with("Create token", client.get("/account"))
    [secret] = {re.search(r"ilk_[\w-]+", form.send(client).text)[0] for _ in range(2)}
    stored = SentForm.objects.get()
    for hidden in (secret, form.fields["form_key"][0]):
        assert hidden not in stored.digest + bytes(stored.answer).decode()
    signed_out = same_browser(client)
    client.logout()
    client.force_login(people.remy)
    assert [form.send(each).status_code for each in (signed_out, client)] == [409, 409]
    client.force_login(people.rosa)
    assert secret in form.send(client).text
    SentForm.objects.update(created_at=timezone.now() - timedelta(minutes=3))
    assert (form.send(client).status_code, Token.objects.count()) == (409, 1)


def test_the_password_that_is_shown_twice_is_the_one_that_works(client, people):
    client.force_login(people.ana)
    form = form_with("Give them a new password", client.get(f"/people/{people.rosa.pk}"))
    [shown] = {form.send(client, change="password").text for _ in range(2)}
    people.rosa.refresh_from_db()
    assert people.rosa.check_password(re.search(r'"text">([\w-]+)<', shown)[1])


def test_a_browser_that_drops_the_first_answer_keeps_its_session_at_a_new_password(client, people):
    client.force_login(people.rosa)
    form = form_with("Change password", client.get("/account"))
    for browser in (same_browser(client), client):
        sent = form.send(browser, old=PASSWORD, new="a-longer-new-one", again="a-longer-new-one")
        assert sent.status_code == 302
    assert "Your password is changed" in client.get("/account").text
    assert count("person.changed") == 1


def test_each_step_of_signing_in_and_out_may_be_sent_twice(client, people):
    def twice(form, **typed):
        first, second = (form.send(each, **typed) for each in (same_browser(client), client))
        assert answer_of(first) == answer_of(second)
        return client.get(second["Location"])

    client.force_login(people.rosa)
    page = client.get("/account/totp")
    key = page.context["form"].secret
    page = twice(form_with("Turn on", page), code=code_of(key), password=PASSWORD)
    page = twice(
        form_with("Get new codes", client.get("/account/recovery-codes/new")), password=PASSWORD
    )
    assert (page.context["can_view_codes"], count("person.recovery_codes_created")) == (True, 2)
    page = twice(form_with("Sign out", client.get("/accounts/logout/")))
    page = twice(form_with("Username", page), login="rosa", password=PASSWORD)
    page = twice(form_with("Code", page), code=code_of(key, 1))
    assert page.context["person"] == people.rosa
    twice(form_with("Turn off", client.get("/account/totp/off")), password=PASSWORD)
    acts = ("totp_enabled", "signed_out", "signed_in", "totp_disabled", "totp_failed")
    assert [count(f"person.{act}") for act in acts] == [1, 1, 1, 1, 0]


def test_a_repeated_sign_in_does_not_bring_back_a_session_that_has_ended(client, people):
    form = form_with("Username", client.get("/accounts/login/"))
    late = same_browser(client)
    form.send(client, login="rosa", password=PASSWORD)
    change_person("rosa", active=False)
    assert form.send(late, login="rosa", password=PASSWORD).status_code == 409
    assert late.get("/runs").status_code == 302


def test_forms_are_forgotten_after_a_day(client, composer):
    composer.send(client, message="Old")
    SentForm.objects.update(created_at=timezone.now() - timedelta(hours=25))
    composer.send(client, message="New")
    api_requests.forget_old()
    assert SentForm.objects.count() == 1
