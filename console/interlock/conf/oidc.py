"""The INTERLOCK_OIDC_* variables."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from interlock.conf import variables
from interlock.protocol import group_lists
from interlock.protocol.errors import Invalid, SetupError
from interlock.protocol.identities import Mapping
from interlock.protocol.states import Role

# allauth's name for our one provider.
PROVIDER_ID = "oidc"
# The ways to present the client's secret: in a header, or in the form.
BASIC, POST = "client_secret_basic", "client_secret_post"

_PREFIX = "INTERLOCK_OIDC_"
_REQUIRED = ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")
_GRANTS = {role: f"{role.name}_GROUPS" for role in Role}
_OPTIONAL = ("CLIENT_AUTH", "NAME", "SCOPES", "GROUPS_CLAIM", "USERNAME_CLAIM")
_KNOWN = (*_REQUIRED, *_OPTIONAL, *_GRANTS.values())


@dataclass(frozen=True, kw_only=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    # Empty to follow the provider's discovery document.
    client_auth: str
    name: str
    scopes: list[str]
    mapping: Mapping


def provider() -> Provider | None:
    """No message repeats a value: a secret may have been pasted into the wrong variable."""
    names = [name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)]
    given = {name: value for name in names if (value := variables.text(f"OIDC_{name}"))}
    if not given:
        return None
    if unknown := sorted(given.keys() - set(_KNOWN)):
        raise SetupError(
            f"{_PREFIX}{unknown[0]} is not a setting. After {_PREFIX} come {', '.join(_KNOWN)}."
        )
    if missing := [_PREFIX + name for name in _REQUIRED if name not in given]:
        raise SetupError(
            f"Single sign-on is half configured. Set {' and '.join(missing)}, "
            f"or unset every {_PREFIX}* variable."
        )
    if not is_protected(given["ISSUER"]) or re.search(r"[?#]|/\.well-known/", given["ISSUER"]):
        raise SetupError(
            f"{_PREFIX}ISSUER is not an issuer's address. Write it as https://id.example.com/path, "
            "without /.well-known. Plain http is for loopback only."
        )
    scopes = given.get("SCOPES", "openid profile email").replace(",", " ").split()
    if "openid" not in scopes:
        raise SetupError(f"{_PREFIX}SCOPES must include openid.")
    client_auth = given.get("CLIENT_AUTH", "")
    if client_auth not in ("", BASIC, POST):
        raise SetupError(f"Set {_PREFIX}CLIENT_AUTH to {BASIC} or {POST}, or unset it.")
    return Provider(
        issuer=given["ISSUER"].rstrip("/"),
        client_id=given["CLIENT_ID"],
        client_secret=given["CLIENT_SECRET"],
        client_auth=client_auth,
        name=given.get("NAME", "single sign-on"),
        scopes=scopes,
        mapping=_mapping(given),
    )


def is_protected(url: str) -> bool:
    """An ID token is trusted because it comes straight from the provider, so the way there
    must be safe from others."""
    try:
        parts = urlsplit(url)
        plain = parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    if not plain or re.search(r"\s", url):
        return False
    is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback)


def _mapping(given: dict[str, str]) -> Mapping:
    grants = {}
    for role, name in _GRANTS.items():
        try:
            grants[role] = set(group_lists.read(given.get(name, "")))
        except Invalid as error:
            raise SetupError(f"{_PREFIX}{name} cannot be read. {error.message}") from None
    if not any(grants.values()):
        raise SetupError(
            "No group of the identity provider gives a role, so nobody could sign in through it. "
            f"Set {_PREFIX}REVIEWER_GROUPS, or the same for another role."
        )
    return Mapping(
        groups_claim=given.get("GROUPS_CLAIM", "groups"),
        name_claim=given.get("USERNAME_CLAIM", ""),
        grants=grants,
    )
