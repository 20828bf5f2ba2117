import base64

import pytest
from allauth.mfa.models import Authenticator
from cryptography.fernet import Fernet
from django.test import Client
from django.urls import reverse
from django.utils.crypto import salted_hmac

from interlock.accounts.people import change_person
from interlock.audit import trail
from interlock.models import AuditEntry
from tests.support.console import PASSWORD
from tests.support.sign_on import code_of

ASK = "/accounts/login/code/"


@pytest.fixture
def key(client, people):
    client.force_login(people.rosa)
    shown = client.get("/account/totp").context["form"].secret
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
    key = client.get("/account/totp").context["form"].secret
    form = {"code": code_of(key), "password": PASSWORD}
    for bad in ({"password": "guess"}, {"code": code_of(key, 9)}, {"code": ""}):
        assert client.post("/account/totp", form | bad).status_code == 422
    assert (Authenticator.objects.count(), recorded()) == (0, [])
    assert key.replace(" ", "") not in str(dict(client.session))
    client.post("/account/totp", form)
    assert recorded() == [
        ("person.totp_enabled", "rosa"),
        ("person.recovery_codes_created", "rosa"),
    ]
    assert key.replace(" ", "") not in str(Authenticator.objects.get(type="totp").data)
    assert past_the_password().post(ASK, form).status_code == 422


def test_a_sign_in_needs_a_code_which_works_once(key):
    assert Client().post(ASK, {"code": code_of(key, 1)}).url == "/accounts/login/"
    browser, code = past_the_password(), code_of(key, 1)
    assert browser.get("/runs").status_code == 302
    assert browser.post(ASK, {"code": f"{code[:3]} {code[3:]}"}).url == "/runs"
    assert browser.get("/runs").status_code == 200
    assert past_the_password().post(ASK, {"code": code}).status_code == 422
    assert recorded()[2:] == [("person.signed_in", "rosa"), ("person.totp_failed", None)]


def test_five_wrong_codes_lock_out_the_right_one_in_any_session(key):
    for form in ({}, {"code": "é\0"}, *[{"code": code_of(key, 9)}] * 3):
        assert past_the_password().post(ASK, form).status_code == 422
    assert past_the_password().post(ASK, {"code": code_of(key, 1)}).status_code == 429
    assert recorded()[2:] == [("person.totp_failed", None)] * 5


def test_somebody_deactivated_between_the_two_steps_stays_out(key):
    browser = past_the_password()
    change_person("rosa", active=False)
    browser.post(ASK, {"code": code_of(key, 1)})
    assert ("person.signed_in", "rosa") not in recorded()


def test_after_a_change_of_the_secret_key_the_person_is_told_to_ask_for_a_reset(key, settings):
    settings.SECRET_KEY = "another"
    assert "Ask an admin to reset" in past_the_password().post(ASK, {"code": code_of(key, 1)}).text


def test_turning_off_needs_the_password(client, key):
    for form in ({}, {"password": "guess"}):
        assert client.post("/account/totp/off", form).status_code == 422
    client.post("/account/totp/off", {"password": PASSWORD})
    assert Authenticator.objects.count() == 0
    assert recorded()[2:] == [
        ("person.totp_disabled", "rosa"),
        ("person.recovery_codes_removed", "rosa"),
    ]


def test_only_an_admin_resets_it(client, people, key):
    passkey = Authenticator.objects.create(user=people.rosa, type="webauthn", data={"name": "A"})
    client.force_login(people.ana)
    removal = client.post(f"/account/passkeys/{passkey.pk}/remove", {"password": PASSWORD})
    assert (removal.status_code, Authenticator.objects.count()) == (409, 3)
    for who, status in ((people.otto, 403), (people.ana, 302)):
        client.force_login(who)
        reset = client.post(f"/people/{people.rosa.pk}", {"change": "reset_totp"})
        assert reset.status_code == status
    assert (Authenticator.objects.count(), recorded()[-1]) == (0, ("person.totp_reset", "ana"))


def method_of_the_last_sign_in():
    return AuditEntry.objects.filter(action="person.signed_in").latest("seq").detail["method"]


def recovery_codes(client):
    return client.get("/account/recovery-codes").context["unused_codes"]


def test_a_key_that_the_first_release_stored_still_works(people):
    key = "JBSWY3DPEHPK3PXP" * 2
    digest = salted_hmac("interlock.totp", "key", algorithm="sha256").digest()
    stored = Fernet(base64.urlsafe_b64encode(digest)).encrypt(key.encode()).decode()
    Authenticator.objects.create(user=people.rosa, type="totp", data={"secret": stored})
    browser = past_the_password()
    assert browser.post(ASK, {"code": code_of(key)}).url == "/runs"
    assert method_of_the_last_sign_in() == "totp"
    assert "None left" in browser.get("/account").text
    browser.post("/account/recovery-codes/new", {"password": PASSWORD})
    assert len(set(recovery_codes(browser))) == 10


def test_the_key_stays_the_same_until_it_is_confirmed_and_is_never_offered_again(client, people):
    client.force_login(people.rosa)
    key, again = (client.get("/account/totp").context["form"].secret for _ in range(2))
    assert key == again
    client.post("/account/totp", {"code": code_of(key), "password": PASSWORD})
    assert client.get("/account/totp").url == "/account"
    client.post("/account/totp/off", {"password": PASSWORD})
    assert client.get("/account/totp/off").url == "/account"
    assert client.post("/account/totp/off", {"password": PASSWORD}).status_code == 409
    assert client.get("/account/totp").context["form"].secret != key


def test_a_new_password_lifts_the_lockout_of_codes(key):
    for _ in range(5):
        past_the_password().post(ASK, {"code": code_of(key, 9)})
    change_person("rosa", password=PASSWORD)
    assert past_the_password().post(ASK, {"code": code_of(key, 1)}).url == "/runs"


def test_a_change_that_cannot_be_recorded_is_not_made(client, key, monkeypatch):
    def broken(*arguments, **options):
        raise RuntimeError("The trail is broken.")

    code, before = recovery_codes(client)[0], list(Authenticator.objects.order_by("pk").values())
    browser = past_the_password()
    monkeypatch.setattr(trail, "record", broken)
    for path in ("/account/totp/off", "/account/recovery-codes/new"):
        with pytest.raises(RuntimeError, match="trail is broken"):
            client.post(path, {"password": PASSWORD})
    with pytest.raises(RuntimeError, match="trail is broken"):
        browser.post(ASK, {"code": code})
    assert list(Authenticator.objects.order_by("pk").values()) == before


def test_a_recovery_code_is_shown_once_and_works_once(client, key):
    code = recovery_codes(client)[0]
    assert code not in client.get("/account/recovery-codes").text
    assert Authenticator.objects.get(type="recovery_codes").data["seed"].startswith("gAAAA")
    assert past_the_password().post(ASK, {"code": code}).url == "/runs"
    assert past_the_password().post(ASK, {"code": code}).status_code == 422
    assert [action for action, _ in recorded()[2:]] == [
        "person.recovery_code_used",
        "person.signed_in",
        "person.totp_failed",
    ]
    assert method_of_the_last_sign_in() == "recovery_code"
    assert "9 left" in client.get("/account").text


def test_removing_the_only_factor_says_what_goes_with_it(client, key, people):
    warning = "your password alone signs you in, and your recovery codes are removed"
    assert warning in client.get("/account/totp/off").text
    passkey = Authenticator.objects.create(user=people.rosa, type="webauthn", data={"name": "Key"})
    removal = reverse("mfa_remove_webauthn", args=[passkey.pk])
    assert warning not in client.get("/account/totp/off").text + client.get(removal).text
    client.post("/account/totp/off", {"password": PASSWORD})
    assert warning in client.get(removal).text


def test_new_recovery_codes_need_the_password_and_end_the_old_ones(client, key):
    old = recovery_codes(client)[0]
    assert client.post("/account/recovery-codes/new", {"password": "guess"}).status_code == 422
    client.post("/account/recovery-codes/new", {"password": PASSWORD})
    assert recorded()[-1] == ("person.recovery_codes_created", "rosa")
    assert past_the_password().post(ASK, {"code": old}).status_code == 422
    assert past_the_password().post(ASK, {"code": recovery_codes(client)[0]}).url == "/runs"


@pytest.mark.parametrize("credential", ["", "{", "5", '{"id": "a"}', '{"response": {}}'])
def test_what_is_not_a_passkey_is_refused(client, key, credential):
    client.get("/account/passkeys/new")
    form = {"credential": credential, "password": PASSWORD}
    assert client.post("/account/passkeys/new", form).status_code == 422
    assert past_the_password().post(ASK, form).status_code == 422
    assert recorded()[2:] == [("person.totp_failed", None)]


@pytest.mark.parametrize(
    ("host", "secure", "advice"),
    [
        ("localhost:8000", False, None),
        ("console.example.com", True, None),
        ("console.example.com", False, "only over HTTPS"),
        ("127.0.0.1:8000", False, "at http://localhost:8000"),
        ("[::1]:8000", False, "at http://localhost:8000"),
        ("192.0.2.1", True, "by its host name"),
    ],
)
def test_passkeys_are_offered_only_where_they_work(client, people, settings, host, secure, advice):
    settings.ALLOWED_HOSTS = ["*"]
    client.force_login(people.rosa)
    for path, offer in (("/account", "Add a passkey"), ("/account/passkeys/new", "Add passkey")):
        text = client.get(path, headers={"host": host}, secure=secure).text
        assert (offer in text) == (advice is None)
        assert (advice or offer) in text
