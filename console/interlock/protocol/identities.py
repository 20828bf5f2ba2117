"""Reads who somebody is from an identity provider's claims."""

import hashlib
import json
import re
from dataclasses import dataclass

from interlock.protocol.states import Role

NAME = re.compile(r"[\w.@+-]{1,150}")

Claims = dict[str, object]


@dataclass(frozen=True, kw_only=True)
class Mapping:
    groups_claim: str
    name_claim: str
    grants: dict[Role, set[str]]


@dataclass(frozen=True, kw_only=True)
class Identity:
    """`name` and `email` are empty where the claims hold no usable one."""

    issuer: str
    subject: str
    name: str
    email: str
    groups: list[str]
    roles: list[Role]
    # The provider says that there are groups, and has not sent them.
    groups_left_out: bool = False

    @property
    def key(self) -> str:
        """Another issuer may give the same subject to somebody else."""
        return hashlib.sha256(json.dumps([self.issuer, self.subject]).encode()).hexdigest()


def read(issuer: str, mapping: Mapping, *, id_token: Claims, userinfo: Claims) -> Identity:
    subject = id_token.get("sub")
    if not isinstance(subject, str) or not subject:
        raise ValueError("There is no ID token, or it names no subject.")
    if userinfo and userinfo.get("sub") != subject:
        raise ValueError("The ID token and userinfo name different subjects.")
    sources = [dict(id_token), dict(userinfo)]
    if str((id_token | userinfo).get("email_verified")).lower() == "false":
        # From both, since the address may also serve as the group.
        for each in sources:
            each.pop("email", None)
    claims = sources[0] | sources[1]
    email = claims.get("email")
    paths = [mapping.name_claim] if mapping.name_claim else ["preferred_username", "email", "sub"]
    names = (_at(claims, path) for path in paths)
    groups = {group for each in sources for group in _texts(_at(each, mapping.groups_claim))}
    left_out = any(_leaves_out(each, mapping.groups_claim) for each in sources)
    return Identity(
        issuer=issuer,
        subject=subject,
        name=next((name for name in names if isinstance(name, str) and NAME.fullmatch(name)), ""),
        email=email if isinstance(email, str) else "",
        groups=sorted(groups),
        roles=[role for role, granting in mapping.grants.items() if granting & groups],
        groups_left_out=left_out and not groups,
    )


def _leaves_out(claims: Claims, path: str) -> bool:
    """OpenID Connect lists the claims that are to be fetched elsewhere in `_claim_names`. Entra ID
    does so for somebody in over 200 groups, or sends `hasgroups`."""
    elsewhere = claims.get("_claim_names")
    names = list(elsewhere) if isinstance(elsewhere, dict) else []
    if str(claims.get("hasgroups")).lower() == "true":
        names.append("groups")
    return any(path == name or path.startswith(f"{name}.") for name in names)


def _at(claims: object, path: str) -> object:
    """A name may hold dots itself, as in https://example.com/groups, so the longest goes first."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    head = max((name for name in claims if path.startswith(f"{name}.")), key=len, default=None)
    return None if head is None else _at(claims[head], path[len(head) + 1 :])


def _texts(claim: object) -> list[str]:
    """A string is one group. Split, "not admins" would pass for "admins"."""
    found = claim if isinstance(claim, list) else [claim]
    return [each for each in found if isinstance(each, str) and each]
