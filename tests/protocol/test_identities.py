import pytest

from interlock.conf import oidc
from interlock.protocol import group_lists, identities
from interlock.protocol.errors import SetupError
from interlock.protocol.states import Role
from tests.support.sign_on import CLIENT_SECRET, variables


def read(id_token, userinfo=None, groups_claim="groups", name_claim=""):
    mapping = identities.Mapping(
        groups_claim=groups_claim, name_claim=name_claim, grants={Role.ADMIN: {"admins"}}
    )
    sub = {"sub": "1"}
    return identities.read("x", mapping, id_token=sub | id_token, userinfo=sub | (userinfo or {}))


@pytest.mark.parametrize(
    ("path", "claims"),
    [
        ("groups", {"groups": ["admins", 7, None]}),
        ("groups", {"groups": "admins"}),
        ("realm_access.roles", {"realm_access": {"roles": ["admins"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["admins"]}),
        ("access.my.app.roles", {"access": {"my": {}, "my.app": {"roles": "admins"}}}),
    ],
)
def test_groups_are_found_in_the_id_token_or_in_userinfo(path, claims):
    for found in (read(claims, {}, path), read({}, claims, path)):
        assert (found.groups, found.roles) == (["admins"], [Role.ADMIN])


@pytest.mark.parametrize("claim", [None, True, "not admins", "Admins", {"admins": 0}, [["admins"]]])
def test_only_the_exact_group_gives_a_role(claim):
    assert read({"groups": claim}).roles == []


OVERAGE = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "x"}}}


@pytest.mark.parametrize(
    ("id_token", "userinfo", "path", "left_out"),
    [
        (OVERAGE, {}, "groups", True),
        ({}, OVERAGE, "groups", True),
        ({"hasgroups": True}, {"groups": []}, "groups", True),
        ({"_claim_names": {"access": "src1"}}, {}, "access.roles", True),
        (OVERAGE, {"groups": ["admins"]}, "groups", False),
        (OVERAGE | {"hasgroups": True}, {}, "roles", False),
        ({"_claim_names": "groups", "hasgroups": False}, {}, "groups", False),
    ],
)
def test_groups_that_were_left_out_are_told_from_none(id_token, userinfo, path, left_out):
    assert read(id_token, userinfo, path).groups_left_out == left_out


@pytest.mark.parametrize(
    ("line", "groups"),
    [
        ("finance, Support Leads,", ["finance", "Support Leads"]),
        ('[EU] finance, "a", b\\', ["[EU] finance", '"a"', "b\\"]),
        ('["CN=Lund\\\\, Ida,OU=Bücher", "support"]', ["CN=Lund\\, Ida,OU=Bücher", "support"]),
    ],
)
def test_groups_are_separated_by_commas_or_are_a_json_list(monkeypatch, line, groups):
    for name, value in variables(ADMIN_GROUPS=line).items():
        monkeypatch.setenv(name, value)
    assert oidc.provider().mapping.grants[Role.ADMIN] == set(groups)
    assert group_lists.read(group_lists.write(groups)) == groups


def test_an_unverified_email_is_no_group():
    assert read({"email": "admins"}, {}, "email").roles == [Role.ADMIN]
    assert read({"email": "admins"}, {"email_verified": False}, "email").roles == []


def test_userinfo_about_somebody_else_is_refused():
    with pytest.raises(ValueError, match="different subjects"):
        read({}, {"sub": "2", "groups": ["admins"]})


def test_an_unverified_email_is_neither_the_address_nor_the_name():
    claims = {"preferred_username": "Ida B", "email": "ida@example.com"}
    assert read(claims).name == "ida@example.com"
    unverified = read(claims | {"email_verified": False})
    assert (unverified.name, unverified.email) == ("1", "")
    assert read(claims, name_claim="login").name == ""


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"CLIENT_ID": ""}, "Set INTERLOCK_OIDC_CLIENT_ID"),
        ({"ISSUER": CLIENT_SECRET}, "ISSUER is not"),
        ({"ISSUER": "http://id.example.com"}, "loopback only"),
        ({"ISSUER": "https://id.example.com:port"}, "ISSUER is not"),
        ({"ISSUER": f"https://me:{CLIENT_SECRET}@id.example.com"}, "ISSUER is not"),
        ({"ISSUER": "https://id.example.com/.well-known/openid-configuration"}, "well-known"),
        ({"CLIENT_AUTH": CLIENT_SECRET}, "CLIENT_AUTH to client_secret_basic or"),
        ({"ADMIN_GROUPS": f'["{CLIENT_SECRET}'}, "ADMIN_GROUPS cannot be read"),
        ({"ADMIN_GROUPS": '["a", 1]'}, "ADMIN_GROUPS cannot be read"),
        ({"SCOPES": "profile"}, "must include openid"),
        ({"REVIEWER_GROUPS": " , ", "ADMIN_GROUPS": ""}, "nobody could sign in"),
        ({"SECRET": CLIENT_SECRET}, "INTERLOCK_OIDC_SECRET is not a setting"),
    ],
)
def test_a_bad_configuration_is_named_without_its_secret(monkeypatch, change, said):
    for name, value in variables(**change).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=said) as raised:
        oidc.provider()
    assert CLIENT_SECRET not in str(raised.value)
