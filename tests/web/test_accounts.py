"""Ending a person's access, their passwords and lockouts, and a page of theirs that is stale."""

import re
import time
from types import SimpleNamespace

import pytest
from allauth.mfa.totp.internal.auth import TOTP
from django.contrib.auth.hashers import MD5PasswordHasher
from django.db import connection
from django.test import Client

from interlock.accounts import people as actions
from interlock.accounts import second_factors
from interlock.cli import people as commands
from interlock.models import AuditEntry, Person
from interlock.protocol.errors import Conflict, SignedOut
from interlock.protocol.states import Role
from interlock.web.live import pushing
from interlock.web.sign_in import throttling
from tests.support.console import PASSWORD
from tests.support.forms import form_with
from tests.support.sign_on import code_of

NEW = {"new": "a-longer-new-one", "again": "a-longer-new-one"}


def signed_in(person):
    browser = Client()
    browser.force_login(person)
    return browser


def sign_in(password, name="rosa", browser=None, **options):
    form = {"login": name, "password": password}
    return (browser or Client()).post("/accounts/login/", form, **options)


def turn_on_totp(browser, password=PASSWORD):
    key = browser.get("/account/totp").context["form"].secret
    sent = browser.post("/account/totp", {"code": code_of(key), "password": password})
    assert sent.status_code == 302
    return key


def set_by_command(name, **given):
    unset = dict.fromkeys(("role", "group", "email", "active", "reset_totp", "password_stdin"))
    commands.change(SimpleNamespace(name=name, **unset | {"new_password": False} | given))


def new_password_from(admin, person):
    shown = signed_in(admin).post(f"/people/{person.pk}", {"change": "password"})
    return re.search(r'"text">([\w-]+)<', shown.text)[1]


@pytest.mark.parametrize("way", ["page", "command", "an older version"])
def test_sessions_sockets_and_tokens_stay_ended_when_a_person_is_activated_again(people, way):
    browser, token = signed_in(people.rosa), {"x-api-key": actions.create_token("rosa")}
    key = browser.session.session_key
    socket = pushing.Page(params={}, session_key=key, send=None, close=None)
    assert pushing._alike([socket])
    if way == "page":
        signed_in(people.ana).post(f"/people/{people.rosa.pk}", {"change": "deactivate"})
    elif way == "command":
        set_by_command("rosa", active=False)
    else:
        Person.objects.filter(username="rosa").update(is_active=False)
    with pytest.raises(Conflict, match="is deactivated"):
        actions.create_token("rosa")
    set_by_command("rosa", active=True)

    assert (pushing._alike([socket]), socket.outcome) == ({}, 4000 + SignedOut.status)
    assert browser.get("/runs").status_code == 302
    assert Client().get("/api/v1/runs", headers=token).status_code == 401
    assert "deactivated" in AuditEntry.objects.get(action="token.revoked").detail["reason"]
    sign_in(PASSWORD, browser=browser)
    assert browser.get("/runs").status_code == 200


def test_activating_somebody_who_is_active_ends_nothing(people):
    browser, token = signed_in(people.rosa), {"x-api-key": actions.create_token("rosa")}
    set_by_command("rosa", active=True)
    assert browser.get("/runs").status_code == 200
    assert Client().get("/api/v1/runs", headers=token).status_code == 200


@pytest.mark.parametrize(
    "changes", [[{"active": False}, {"active": True}], [{"password": "x" * 9}]]
)
def test_a_sign_in_that_awaits_its_code_ends_too(client, people, changes):
    key = turn_on_totp(signed_in(people.rosa))
    sign_in(PASSWORD, browser=client)
    for change in changes:
        actions.change_person("rosa", **change)
    assert client.post("/accounts/login/code/", {"code": code_of(key, 1)}).url == "/accounts/login/"
    assert client.get("/runs").status_code == 302


def test_no_password_is_hashed_inside_a_transaction(committed, monkeypatch):
    encode, inside = MD5PasswordHasher.encode, []

    def watched(*arguments):
        inside.append(connection.in_atomic_block)
        return encode(*arguments)

    def hashes(act):
        inside.clear()
        act()
        return set(inside)

    monkeypatch.setattr(MD5PasswordHasher, "encode", watched)
    rosa, ana = signed_in(committed.rosa), signed_in(committed.ana)
    acts = {
        "sign in": lambda: sign_in(PASSWORD),
        "turn on": lambda: turn_on_totp(rosa),
        "new codes": lambda: rosa.post("/account/recovery-codes/new", {"password": PASSWORD}),
        "passkey": lambda: rosa.post("/account/passkeys/new", {"password": PASSWORD}),
        "turn off": lambda: rosa.post("/account/totp/off", {"password": PASSWORD}),
        "own": lambda: rosa.post("/account/password", {"old": PASSWORD} | NEW),
        "given": lambda: new_password_from(committed.ana, committed.rosa),
        "added": lambda: ana.post("/people", {"name": "ida", "role": "reviewer"}),
        "command": lambda: set_by_command("rosa", new_password=True),
    }
    assert {name: hashes(act) for name, act in acts.items()} == {name: {False} for name in acts}


def test_a_password_that_was_replaced_while_it_was_checked_changes_nothing(people):
    given = new_password_from(people.ana, people.rosa)
    with pytest.raises(Conflict, match="has just changed"):
        actions.change_own_password(people.rosa, old=PASSWORD, new=NEW["new"])
    assert sign_in(given).status_code == 302


def test_guesses_at_the_current_password_are_limited_across_forms_and_sessions(people):
    def change(**form):
        return signed_in(people.rosa).post("/account/password", form)

    for _ in range(6):
        assert change(old=PASSWORD, new="short", again="short").status_code == 422
    assert [change(old="guess", **NEW).status_code for _ in range(5)] == [422] * 5
    locked = change(old=PASSWORD, **NEW)
    assert (locked.status_code, "Try again in 5 minutes" in locked.text) == (429, True)
    assert signed_in(people.rosa).post("/account/totp", {"password": PASSWORD}).status_code == 429


@pytest.mark.parametrize("name", ["rosa", "nobody"])
def test_a_lockout_says_how_long_it_lasts_under_any_spelling_or_host(people, name, monkeypatch):
    for _ in range(5):
        sign_in("guess", name)
    assert "in 5 minutes" in sign_in(PASSWORD, name.upper(), headers={"host": "localhost"}).text
    monkeypatch.setattr(throttling, "time", SimpleNamespace(time=lambda: time.time() + 185))
    assert re.search("Try again in (2 minutes|a minute)", sign_in(PASSWORD, name).text)


def test_a_new_password_from_an_admin_lifts_a_lockout(people):
    for _ in range(5):
        sign_in("guess")
    assert "Too many failed" in sign_in(PASSWORD).text
    assert sign_in(new_password_from(people.ana, people.rosa)).status_code == 302


@pytest.fixture
def page(client, people):
    actions.change_person("rosa", roles=[Role.REVIEWER, Role.OPERATOR], groups=["Sales, EU"])
    client.force_login(people.ana)
    return lambda: client.get(f"/people/{people.rosa.pk}")


def details():
    return Person.objects.values_list("email", "roles", "groups").get(username="rosa")


def test_a_stale_page_saves_only_what_was_changed_on_it(client, page):
    form = form_with("Email, roles", page())
    actions.change_person("rosa", roles=[Role.REVIEWER])
    assert form.send(client, email="rosa@example.com").status_code == 302
    assert details() == ("rosa@example.com", ["reviewer"], ["Sales, EU"])


def test_two_changes_of_one_detail_show_the_page_again_with_the_other_edits(client, page):
    form = form_with("Email, roles", page())
    actions.change_person("rosa", roles=[Role.REVIEWER])
    again = form.send(client, role=["reviewer", "operator", "auditor"], email="rosa@example.com")
    assert (again.status_code, "changed the roles of rosa" in again.text) == (409, True)
    assert details() == ("", ["reviewer"], ["Sales, EU"])
    form_with("Email, roles", again).send(client)
    assert details() == ("rosa@example.com", ["reviewer"], ["Sales, EU"])


def test_a_stale_page_does_not_activate_somebody_with_roles_that_it_did_not_show(client, page):
    actions.change_person("rosa", active=False)
    form = form_with("Deactivating", page())
    actions.change_person("rosa", roles=[Role.ADMIN])
    again = form.send(client, change="activate")
    assert (again.status_code, Person.objects.get(username="rosa").is_active) == (409, False)
    form_with("Deactivating", again).send(client, change="activate")
    assert Person.objects.get(username="rosa").is_active


def test_a_stale_page_does_not_reset_a_newer_second_factor_but_deactivates(client, people, page):
    rosa = signed_in(people.rosa)
    turn_on_totp(rosa)
    form = form_with("Deactivating", page())
    second_factors.reset("rosa")
    TOTP.activate(people.rosa, "A" * 32)
    assert form.send(client, change="reset_totp").status_code == 409
    assert len(second_factors.of(people.rosa)) == 1
    form.send(client, change="deactivate")
    assert not Person.objects.get(username="rosa").is_active
