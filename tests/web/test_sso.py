import base64
import hashlib
import runpy
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import pytest
import requests
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.test import Client

from interlock import settings as product_settings
from interlock.accounts.people import change_person, create_token
from interlock.models import AuditEntry, Person
from tests.support.console import PASSWORD, free_port
from tests.support.sign_on import CLIENT_SECRET, identity_provider, variables

START, CALLBACK = "/accounts/oidc/login/", "/accounts/oidc/callback/"
IDA = {"preferred_username": "ida", "email": "ida@example.com", "groups": ["finance", "oslo"]}


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as http:
        yield http


@pytest.fixture
def configure(settings, monkeypatch):
    def apply(issuer, **more):
        for name, value in (
            variables(issuer, **more) | {"INTERLOCK_URL": "https://console.example.com"}
        ).items():
            monkeypatch.setenv(name, value)
        fresh = runpy.run_path(product_settings.__file__)
        for name in ("OIDC", "SOCIALACCOUNT_PROVIDERS", "PUBLIC_URL"):
            setattr(settings, name, fresh[name])

    return apply


@pytest.fixture
def sign_in(people, provider, configure):
    configure(str(provider.base_url))

    def through(client, subject="1", next="", **claims):
        provider.put(f"/users/{subject}", json=IDA | claims)
        there = client.post(START, {"next": next}).context["url"]
        return client.get(provider.post(there, data={"sub": subject}).headers["location"])

    return through


def recorded():
    return list(
        AuditEntry.objects.filter(seq__gt=6).order_by("seq").values_list("action", flat=True)
    )


def is_in(client):
    return client.get("/runs").status_code == 200


def test_without_a_provider_there_is_no_way_in_but_a_password(client, people):
    assert "Continue with" not in client.get("/accounts/login/").text
    for path in (CALLBACK, "/accounts/signup/", "/accounts/password/reset/", "/accounts/2fa/"):
        assert client.get(path).status_code == 404
    assert client.post(START).status_code == 404


def test_each_sign_in_replaces_roles_groups_and_email_but_not_the_name(client, sign_in):
    assert sign_in(client, next="/runs?status=waiting").url == "/runs?status=waiting"
    assert sign_in(Client(), next="https://elsewhere.example/").url == "/"
    sign_in(Client(), preferred_username="ida2", email="new@example.com", groups="platform")
    ida = Person.objects.get(username="ida")
    assert (ida.roles, ida.groups, ida.email) == (["admin"], ["platform"], "new@example.com")
    assert recorded() == [
        *("person.provisioned", "person.signed_in", "person.signed_in"),
        *("person.synced", "person.signed_in"),
    ]


def test_the_code_is_redeemed_with_the_verifier_of_its_challenge(client, sign_in, monkeypatch):
    sent, send = [], requests.Session.send
    monkeypatch.setattr(
        requests.Session, "send", lambda s, r, **more: sent.append(r.body) or send(s, r, **more)
    )
    monkeypatch.setattr(
        client, "post", lambda *given: sent.append(r := Client.post(client, *given)) or r
    )
    sign_in(client)
    started, body = filter(None, sent)
    asked = dict(parse_qsl(urlsplit(started.context["url"]).query))
    digest = hashlib.sha256(dict(parse_qsl(body))["code_verifier"].encode()).digest()
    assert asked["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")


def test_the_redirect_uri_is_on_the_public_address(client, people, provider, configure):
    configure(str(provider.base_url))
    asked = dict(parse_qsl(urlsplit(client.post(START).context["url"]).query))
    assert asked["redirect_uri"] == f"https://console.example.com{CALLBACK}"


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"groups": ["oslo"]}, "None of your groups"),
        ({"preferred_username": "ROSA"}, "already has your username"),
        ({"email": "Rosa@example.com"}, "already has your email address"),
        ({"preferred_username": "first"}, "already has your username"),
        ({"email": "first@example.com"}, "already has your email address"),
    ],
)
def test_a_newcomer_without_a_role_or_like_another_gets_no_account(client, sign_in, claims, said):
    change_person("rosa", email="rosa@example.com")
    sign_in(Client(), "first", preferred_username="first", email="first@example.com")
    before = list(Person.objects.order_by("pk").values())
    refused = sign_in(client, **claims)
    assert (refused.status_code, said in refused.text, is_in(client)) == (403, True, False)
    assert list(Person.objects.order_by("pk").values()) == before
    assert recorded()[-1] == "person.sign_in_refused"


def test_the_same_subject_at_another_issuer_is_somebody_else(client, sign_in, provider, configure):
    sign_in(Client())
    configure(f"http://localhost:{provider.base_url.port}")
    assert "already has your" in sign_in(client).text


def test_losing_every_role_ends_sessions_and_stops_tokens(client, sign_in):
    sign_in(client)
    token = {"x-api-key": create_token("ida")}
    assert Client().get("/api/v1/runs", headers=token).status_code == 200
    assert sign_in(Client(), groups=[]).status_code == 403
    assert Person.objects.filter(username="ida", roles=[], groups=[]).exists()
    assert client.get("/runs").status_code == 302
    assert Client().get("/api/v1/runs", headers=token).status_code == 401
    assert recorded()[-2:] == ["person.synced", "person.sign_in_refused"]


def test_groups_that_the_provider_left_out_admit_nobody_and_take_nothing(client, sign_in):
    overage = {"groups": None, "_claim_names": {"groups": "src1"}}
    assert "left out your groups" in sign_in(Client(), **overage).text
    assert not Person.objects.filter(username="ida").exists()
    sign_in(client)
    before, other = Person.objects.values().get(username="ida"), Client()
    refused = sign_in(other, **overage)
    assert (refused.status_code, "left out your groups" in refused.text) == (403, True)
    assert Person.objects.values().get(username="ida") == before
    assert (is_in(client), is_in(other)) == (True, False)
    assert "left out" in AuditEntry.objects.latest("seq").detail["reason"]


def test_a_group_may_hold_a_comma(client, sign_in, provider, configure, people):
    ldap = "CN=Platform,OU=Groups"
    configure(str(provider.base_url), ADMIN_GROUPS=f'["{ldap}"]')
    assert sign_in(Client(), groups=["OU=Groups"]).status_code == 403
    sign_in(client, groups=[ldap])
    assert Person.objects.get(username="ida").roles == ["admin"]
    change_person("rosa", groups=[ldap])
    page = f"/people/{people.rosa.pk}"
    typed = client.get(page).context["shown"]["groups"].replace("]", ', "oslo"]')
    assert client.post(page, {"role": "reviewer", "groups": typed[:-1]}).status_code == 422
    client.post(page, {"role": "reviewer", "groups": typed})
    assert Person.objects.get(username="rosa").groups == [ldap, "oslo"]


@pytest.mark.parametrize(
    ("method", "other"),
    [("client_secret_basic", "client_secret_post"), ("client_secret_post", "client_secret_basic")],
)
def test_the_way_to_present_the_secret_can_be_chosen(sign_in, provider, configure, method, other):
    wanted = {"redirect_uris": [f"https://console.example.com{CALLBACK}"]}
    made = provider.post("/oauth2/clients", json=wanted | {"token_endpoint_auth_method": method})
    given = {"CLIENT_ID": made.json()["client_id"], "CLIENT_SECRET": made.json()["client_secret"]}
    for chosen, status in (other, 502), (method, 302):
        configure(str(provider.base_url), CLIENT_AUTH=chosen, **given)
        assert sign_in(Client()).status_code == status


@pytest.mark.parametrize(
    ("offered", "in_header"),
    [
        (None, True),
        (["client_secret_basic", "private_key_jwt"], True),
        (["client_secret_basic", "client_secret_post"], False),
    ],
)
def test_otherwise_it_follows_discovery(
    sign_in, provider, configure, monkeypatch, offered, in_header
):
    document = provider.get("/.well-known/openid-configuration").json()
    document["token_endpoint_auth_methods_supported"] = offered
    monkeypatch.setattr(OpenIDConnectOAuth2Adapter, "openid_config", document)
    sent, send = [], requests.Session.send
    monkeypatch.setattr(
        requests.Session, "send", lambda s, r, **more: sent.append(r) or send(s, r, **more)
    )
    configure(str(provider.base_url), CLIENT_ID="urn:interlock", CLIENT_SECRET="a+b/%41=")
    assert sign_in(Client()).status_code == 302
    form = dict(parse_qsl(sent[0].body))
    header = base64.b64decode(sent[0].headers.get("authorization", "").removeprefix("Basic "))
    if in_header:
        assert "client_secret" not in form
        assert [*map(unquote_plus, header.decode().split(":"))] == ["urn:interlock", "a+b/%41="]
    else:
        assert (form["client_secret"], header) == ("a+b/%41=", b"")


def test_a_deactivated_person_stays_out(client, sign_in):
    sign_in(Client())
    change_person("ida", active=False)
    assert "deactivated" in sign_in(client).text
    assert not is_in(client)


def test_what_the_provider_sets_cannot_be_set_here(client, sign_in, people):
    sign_in(client)
    new = {"old": "", "new": PASSWORD, "again": PASSWORD}
    assert client.post("/account/password", new).status_code == 409
    for path in ("/account/totp", "/account/passkeys/new", "/account/recovery-codes/new"):
        assert (client.get(path).status_code, client.post(path).status_code) == (409, 409)
    client.force_login(people.ana)
    page = f"/people/{Person.objects.get(username='ida').pk}"
    for change in ({"role": "admin"}, {"change": "password"}):
        assert client.post(page, change).status_code == 409


def test_odd_claims_are_stored_harmlessly(client, sign_in):
    sign_in(client, "s" * 255, email="a@example.com\nBcc: b@example.com", groups=["finance", "\0"])
    assert is_in(client)
    assert Person.objects.get(username="ida").email == ""


@pytest.mark.parametrize(
    ("answer", "status"),
    [({"error": "access_denied"}, 403), ({"error": "server_error"}, 502), ({"code": "x"}, 502)],
)
def test_a_failure_at_the_provider_gets_a_page_and_an_entry(client, sign_in, answer, status):
    there = client.post(START, {"next": "/runs"}).context["url"]
    back = answer | {"state": dict(parse_qsl(urlsplit(there).query))["state"]}
    failed = client.get(CALLBACK, back)
    assert (failed.status_code, "?next=%2Fruns" in failed.text) == (status, True)
    assert "has expired" in client.get(CALLBACK, {"state": back["state"], "code": "x"}).text
    assert recorded() == ["person.sign_in_failed"]


def test_an_unreachable_or_wrong_provider_gets_a_page(client, people, provider, configure, caplog):
    for issuer in (f"http://127.0.0.1:{free_port()}", str(provider.base_url.join("/nothing"))):
        configure(issuer)
        failed = client.post(START)
        assert (failed.status_code, "could not be reached" in failed.text) == (502, True)
    assert "ConnectionError" in caplog.text
    assert CLIENT_SECRET not in caplog.text
