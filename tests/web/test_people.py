import re

from django.test import Client

from interlock.accounts.people import create_token
from interlock.models import AuditEntry, Person, Token
from tests.support import rows
from tests.support.console import PASSWORD


def recorded():
    return list(AuditEntry.objects.filter(seq__gt=6).order_by("seq").values_list("action", "actor"))


def test_sign_ins_are_on_record_and_a_mistyped_password_is_not(client, people):
    for name, password in ((PASSWORD, "x"), ("rosa", "wrong"), ("rosa", PASSWORD)):
        client.post("/accounts/login/", {"login": name, "password": password})
    client.post("/accounts/logout/")
    assert recorded() == [
        *[("person.sign_in_failed", None)] * 2,
        ("person.signed_in", "rosa"),
        ("person.signed_out", "rosa"),
    ]
    assert PASSWORD not in str(list(AuditEntry.objects.values()))


def test_only_an_admin_changes_people_and_not_their_own_admin_role(client, people):
    client.force_login(people.otto)
    assert client.post("/people", {"name": "x", "role": "admin"}).status_code == 403
    assert client.post(f"/people/{people.otto.pk}", {"role": "admin"}).status_code == 403
    client.force_login(people.ana)
    for change in ({"role": "reviewer"}, {"change": "deactivate"}):
        assert client.post(f"/people/{people.ana.pk}", change).status_code == 409
    client.post(f"/people/{people.rosa.pk}", {"role": ["auditor", "reviewer"], "groups": " b, a ,"})
    people.rosa.refresh_from_db()
    assert (people.rosa.roles, people.rosa.groups) == (["auditor", "reviewer"], ["a", "b"])
    assert recorded() == [("person.changed", "ana")]


def test_an_admins_own_page_offers_nothing_that_would_shut_them_out(client, people):
    client.force_login(people.ana)
    own, other = (client.get(f"/people/{each.pk}").text for each in (people.ana, people.rosa))
    for button in ('value="deactivate"', 'value="password"'):
        assert (button in own, button in other) == (False, True)


def test_a_change_of_access_says_what_it_did(client, people):
    client.force_login(people.ana)
    for change, said in (("deactivate", "rosa is deactivated"), ("activate", "rosa is active")):
        assert (
            said in client.post(f"/people/{people.rosa.pk}", {"change": change}, follow=True).text
        )


def test_a_token_is_shown_once_and_revoked_by_its_owner_or_an_admin(client, people):
    client.force_login(people.rosa)
    secret = re.search(r"ilk_[\w-]+", client.post("/account/tokens", {"label": "script"}).text)[0]
    assert secret not in client.get("/account").text
    create_token("remy")
    own, other = Token.objects.order_by("created_at")
    assert client.post(f"/tokens/{other.pk}/revoke").status_code == 403
    client.post(f"/tokens/{own.pk}/revoke")
    assert client.get("/api/v1/runs", headers={"x-api-key": secret}).status_code == 401
    client.force_login(people.ana)
    client.post(f"/tokens/{other.pk}/revoke")
    assert recorded()[-2:] == [("token.revoked", "rosa"), ("token.revoked", "ana")]


def test_a_new_password_needs_the_old_one_and_ends_other_sessions(client, people):
    elsewhere = Client()
    for each in (client, elsewhere):
        each.force_login(people.rosa)
    form = {"old": PASSWORD, "new": "a-longer-new-one", "again": "a-longer-new-one"}
    for bad in ({"old": "guess"}, {"again": "typo"}, {"new": "short", "again": "short"}):
        assert client.post("/account/password", form | bad).status_code == 422
    client.post("/account/password", form)
    assert (client.get("/").status_code, elsewhere.get("/").status_code) == (200, 302)


def test_times_are_shown_in_the_persons_zone(client, people):
    rows.queued(people.otto)
    client.force_login(people.otto)
    assert client.post("/account/time-zone", {"time_zone": "Mars/Olympus"}).status_code == 422
    client.post("/account/time-zone", {"time_zone": " asia/tokyo "})
    assert " JST" in client.get("/runs").text


def test_an_admin_sets_and_clears_an_email_address(client, people):
    client.force_login(people.ana)
    client.post("/people", {"name": "ida", "role": "reviewer", "email": " ida@example.com "})
    ida = Person.objects.get(email="ida@example.com")
    for email, status in (("ida", 422), ("a@example.com\nBcc: b@example.com", 422), ("", 302)):
        saved = client.post(f"/people/{ida.pk}", {"role": "reviewer", "email": email})
        assert saved.status_code == status
    ida.refresh_from_db()
    assert ida.email == ""
