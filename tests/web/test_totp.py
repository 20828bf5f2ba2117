import pytest
from allauth.mfa.models import Authenticator
from django.test import Client

from interlock.accounts.people import change_person
from interlock.models import AuditEntry
from tests.support.console import PASSWORD
from tests.support.sign_on import code_of

ASK = "/accounts/login/code/"


@pytest.fixture
def key(client, people):
    client.force_login(people.rosa)
    shown = client.get("/account/totp").context["key"]
    client.post("/account/totp", {"code": code_of(shown), "password": PASSWORD})
    return shown


def past_the_password():
    browser = Client()
    form = {"login": "rosa", "password": PASSWORD, "next": "/runs"}
    assert browser.post("/accounts/login/", form).url == ASK
    return browser


def recorded():
    return list(AuditEntry.objects.filter(seq__gt=6).order_by("seq").values_list("action", "actor"))


def test_setting_up_needs_the_password_and_a_code_and_uses_that_code_up(client, people):
    client.force_login(people.rosa)
    key = client.get("/account/totp").context["key"]
    form = {"code": code_of(key), "password": PASSWORD}
    for bad in ({"password": "guess"}, {"code": code_of(key, 9)}, {"code": ""}):
        assert client.post("/account/totp", form | bad).status_code == 422
    assert (Authenticator.objects.count(), recorded()) == (0, [])
    assert key.replace(" ", "") not in str(dict(client.session))
    client.post("/account/totp", form)
    assert recorded() == [("person.totp_enabled", "rosa")]
    assert key.replace(" ", "") not in str(Authenticator.objects.get().data)
    assert past_the_password().post(ASK, form).status_code == 422


def test_a_sign_in_needs_a_code_which_works_once(key):
    assert Client().post(ASK, {"code": code_of(key, 1)}).url == "/accounts/login/"
    browser, code = past_the_password(), code_of(key, 1)
    assert browser.get("/runs").status_code == 302
    assert browser.post(ASK, {"code": f"{code[:3]} {code[3:]}"}).url == "/runs"
    assert browser.get("/runs").status_code == 200
    assert past_the_password().post(ASK, {"code": code}).status_code == 422
    assert recorded()[1:] == [("person.signed_in", "rosa"), ("person.totp_failed", None)]


def test_five_wrong_codes_lock_out_the_right_one_in_any_session(key):
    for form in ({}, {"code": "é\0"}, *[{"code": code_of(key, 9)}] * 3):
        assert past_the_password().post(ASK, form).status_code == 422
    assert past_the_password().post(ASK, {"code": code_of(key, 1)}).status_code == 429
    assert recorded()[1:] == [("person.totp_failed", None)] * 5


def test_somebody_deactivated_between_the_two_steps_stays_out(key):
    browser = past_the_password()
    change_person("rosa", active=False)
    browser.post(ASK, {"code": code_of(key, 1)})
    assert ("person.signed_in", "rosa") not in recorded()


def test_after_a_change_of_the_secret_key_the_person_is_told_to_ask_for_a_reset(key, settings):
    settings.SECRET_KEY = "another"
    assert "Ask an admin to reset" in past_the_password().post(ASK, {"code": code_of(key, 1)}).text


def test_turning_off_needs_the_password(client, key):
    assert client.post("/account/totp/off", {"password": "guess"}).status_code == 422
    client.post("/account/totp/off", {"password": PASSWORD})
    assert (Authenticator.objects.count(), recorded()[-1]) == (0, ("person.totp_disabled", "rosa"))


def test_only_an_admin_resets_it(client, people, key):
    for who, status in ((people.otto, 403), (people.ana, 302)):
        client.force_login(who)
        reset = client.post(f"/people/{people.rosa.pk}", {"change": "reset_totp"})
        assert reset.status_code == status
    assert (Authenticator.objects.count(), recorded()[-1]) == (0, ("person.totp_reset", "ana"))
