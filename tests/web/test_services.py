"""Services' accounts, and the expiry and last use of every token."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db import IntegrityError, transaction
from django.test import Client
from django.utils import timezone

from interlock.accounts import directory, second_factors, services, sign_on, token_uses
from interlock.accounts import people as accounts
from interlock.models import AuditEntry, Person, Token
from interlock.protocol import expiries
from interlock.protocol.errors import Conflict, Forbidden, Invalid
from interlock.protocol.identities import Identity
from interlock.protocol.states import Role
from interlock.runs import stops
from tests.support import rows
from tests.support.console import PASSWORD, eventually

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def payroll(people):
    return services.add_service("payroll", by=people.ana)


def get(path, *secrets):
    names = ("authorization", "x-api-key")
    return Client().get(
        path, headers=dict(zip(names, (f"Bearer {secrets[0]}", *secrets[1:]), strict=False))
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Rosa", "as a person"),
        ("PAYROLL", "as a service"),
        ("Billing", "as a hosted agent"),
        *((name, "up to 100 letters") for name in ("", "a b", "*", "..", "a\0", "x" * 101)),
    ],
)
def test_a_service_needs_a_plain_name_of_its_own(payroll, name, words):
    with pytest.raises((Conflict, Invalid), match=words):
        services.add_service(name)


def test_a_service_gets_nothing_that_is_a_persons(client, people, payroll):
    for change in {"roles": [Role.ADMIN]}, {"groups": ["finance"]}, {"password": PASSWORD}:
        with pytest.raises(Conflict, match="is a service"):
            accounts.change_person("payroll", **change)
    with pytest.raises(Conflict, match="is a service"):
        second_factors.reset("payroll")
    with pytest.raises(Conflict, match="exists already"):
        accounts.add_person("Payroll", roles=[Role.ADMIN], password=None)
    for column in {"roles": ["admin"]}, {"groups": ["finance"]}, {"password": "md5$a$b"}:
        with pytest.raises(IntegrityError), transaction.atomic():
            Person.objects.filter(pk=payroll.pk).update(**column)
    client.force_login(people.ana)
    assert client.post(f"/people/{payroll.pk}", {"change": "password"}).status_code == 404
    assert client.post(f"/services/{people.rosa.pk}/tokens").status_code == 404


def test_a_service_cannot_sign_in(client, payroll):
    for password in payroll.password, accounts.create_token("payroll"):
        client.post("/accounts/login/", {"login": "payroll", "password": password})
        assert client.get("/runs").status_code == 302
    claims = {"issuer": "i", "subject": "s", "email": "", "groups": []}
    with pytest.raises(Forbidden, match="never merged"):
        sign_on.admit(Identity(name="payroll", roles=[Role.ADMIN], **claims), address="")


def test_a_service_is_not_counted_among_people(db):
    rows.forget_seal()
    services.add_service("payroll")
    name, _ = accounts.add_first_admin()
    assert [each.username for each in directory.list_people(directory.named(name))] == ["admin"]


def test_a_service_is_told_what_its_token_is_for(payroll):
    secret = accounts.create_token("payroll")
    for path in "/api/v1/runs", "/langgraph/info", "/metrics":
        answer = get(path, secret)
        assert (answer.status_code, "payroll is a service" in answer.text) == (403, True)


def test_a_service_can_be_stopped_and_never_started(client, people, payroll):
    assert stops.engage(person=people.otto, agent="payroll").scope == "payroll"
    stops.release(person=people.otto, agent="payroll")
    client.force_login(people.otto)
    as_otto = {"headers": {"x-api-key": accounts.create_token("otto")}}
    as_otto["content_type"] = "application/json"
    start = {"agent": "payroll", "input": rows.INPUT}
    for answer in (
        client.post("/agents/start", {"agent": "payroll", "message": "Hi"}),
        client.post("/schedules/new", {"agent": "payroll", "schedule": "0 9 * * *"}),
        client.post("/api/v1/runs", start, **as_otto),
        client.post("/api/v1/schedules", start | {"schedule": "0 9 * * *"}, **as_otto),
    ):
        assert (answer.status_code, "runs elsewhere" in answer.text) == (404, True)
    hosted, _, services = client.get("/agents").text.partition("Agents that run elsewhere")
    assert ("billing" in hosted, "payroll" in hosted) == (True, False)
    assert ("payroll" in services, "/agents/start" in services) == (True, False)
    for answer in (
        client.get("/schedules/new"),
        client.get("/api/v1/agents", **as_otto),
        client.post("/langgraph/assistants/search", {}, **as_otto),
    ):
        assert ("billing" in answer.text, "payroll" in answer.text) == (True, False)


def test_deactivating_ends_a_services_tokens_for_good(client, people, payroll):
    client.force_login(people.ana)
    path = f"/services/{payroll.pk}"
    secret = re.search(r"ilk_[\w-]+", client.post(f"{path}/tokens").text)[0]
    assert directory.find_token(secret).person == payroll
    assert client.post(path, {"change": "delete"}).status_code == 422
    client.post(path, {"change": "deactivate"})
    assert (directory.find_token(secret), client.post(f"{path}/tokens").status_code) == (None, 409)
    client.post(path, {"change": "activate"})
    assert directory.find_token(secret) is None
    trail = client.get("/audit").text
    for words in "added the service", "created a token for", "deactivated the service":
        assert f"ana {words} payroll" in trail


@pytest.mark.parametrize(
    ("typed", "moment"),
    [
        (" ", None),
        ("90d", NOW + timedelta(days=90)),
        ("2030-01-01", NOW + timedelta(days=1, microseconds=-1)),
        ("2030-01-01T12:00+02:00", NOW + timedelta(hours=10)),
        ("2030-01-01 12:00", NOW + timedelta(hours=12)),
    ],
)
def test_an_expiry_is_a_duration_a_last_day_or_a_time(typed, moment):
    assert expiries.read(typed, NOW) == moment


@pytest.mark.parametrize(
    "typed", ["soon", "90", "0d", "-1d", "2029-12-31", "9" * 30 + "d", "9999-12-31"]
)
def test_a_bad_expiry_makes_no_token(client, people, typed):
    with pytest.raises(Invalid, match="expiry"):
        expiries.read(typed, NOW)
    client.force_login(people.otto)
    assert client.post("/account/tokens", {"expires": f"{typed}?"}).status_code == 422
    assert not Token.objects.exists()


def test_an_expired_token_is_refused_with_the_reason(client, people):
    secret, other = accounts.create_token("otto", expires="1h"), accounts.create_token("ana")
    assert AuditEntry.objects.filter(action="token.created").earliest("seq").detail["expires_at"]
    assert get("/api/v1/runs", secret).status_code == 200
    people.otto.tokens.update(expires_at=datetime(2020, 1, 2, 3, 4, tzinfo=UTC))
    for path in "/api/v1/runs", "/langgraph/info", "/metrics":
        answer = get(path, secret)
        assert (answer.status_code, "WWW-Authenticate" in answer) == (401, True)
        assert "expired on 2020-01-02 at 03:04 UTC" in answer.text
    assert get("/api/v1/runs", secret, other).status_code == 200
    client.force_login(people.otto)
    assert "Expired on 2 Jan 2020" in client.get("/account").text


def last_use(person):
    return person.tokens.get().last_used_at


def test_a_use_is_stored_once_a_minute_and_costs_the_request_no_query(
    committed, django_assert_num_queries
):
    lately = timezone.now() - timedelta(seconds=1)
    secrets = [accounts.create_token(name) for name in ("otto", "rosa", "ana")]
    committed.otto.tokens.update(last_used_at=lately)
    committed.rosa.tokens.update(last_used_at=lately - timedelta(minutes=2))
    for secret in secrets:
        token = directory.find_token(secret)
        with django_assert_num_queries(0):
            token_uses.note(token)
    eventually(lambda: last_use(committed.ana))
    assert last_use(committed.rosa) > last_use(committed.otto) == lately


def test_a_locked_token_holds_up_neither_its_request_nor_other_uses(committed):
    secrets = [accounts.create_token(name) for name in ("otto", "ana")]
    with transaction.atomic():
        assert committed.otto.tokens.select_for_update().get()
        assert [get("/langgraph/info", secret).status_code for secret in secrets] == [200, 200]
        eventually(lambda: last_use(committed.ana))
    assert last_use(committed.otto) is None
