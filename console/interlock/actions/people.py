"""People and their API tokens. These run from the command line, so the entries name no actor."""

import re
import secrets
from collections.abc import Sequence

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from interlock import live
from interlock.actions import audit
from interlock.models import Person, Token
from interlock.protocol.errors import Conflict, Invalid, NotFound
from interlock.protocol.states import Owner, Role

_NAME = re.compile(r"[\w.@+-]{1,150}")


def new_password() -> str:
    """79 bits, in letters and digits that cannot be mistaken for one another."""
    alphabet = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(alphabet) for _ in range(4)) for _ in range(4))


def add_person(
    name: str, *, roles: Sequence[Role], groups: Sequence[str] = (), password: str | None
) -> Person:
    if not _NAME.fullmatch(name):
        raise Invalid("A name has up to 150 letters, digits and the signs . @ + - _ only.")
    person = Person(username=Person.normalize_username(name))
    person.roles, person.groups = sorted({role.value for role in roles}), sorted(set(groups))
    _set_password(person, password)
    try:
        with transaction.atomic():
            person.save()
            _record("person.added", person)
    except IntegrityError:
        raise Conflict(f"{name} exists already. Change them with `interlock user set`.") from None
    return person


def add_first_admin() -> tuple[str, str] | None:
    """A name and a password, unless somebody is already there."""
    if Person.objects.exists():
        return None
    password = new_password()
    return add_person("admin", roles=[Role.ADMIN], password=password).username, password


@transaction.atomic
def change_person(
    name: str,
    *,
    roles: Sequence[Role] | None = None,
    groups: Sequence[str] | None = None,
    password: str | None = None,
    active: bool | None = None,
) -> Person:
    person = _lock(name)
    if roles is not None:
        person.roles = sorted({role.value for role in roles})
    if groups is not None:
        person.groups = sorted(set(groups))
    if password is not None:
        _set_password(person, password)
    if active is not None:
        person.is_active = active
    person.save()
    _record("person.changed", person, password_changed=password is not None)
    live.person_changed(person.pk)
    return person


@transaction.atomic
def create_token(name: str) -> str:
    person = _lock(name)
    secret = f"ilk_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(person=person, digest=Token.digest_of(secret))
    detail = {"person": person.username, "token_id": token.pk}
    audit.record("token.created", owner=Owner.HUMAN, detail=detail)
    return secret


def _lock(name: str) -> Person:
    person = Person.objects.select_for_update(no_key=True).filter(username__iexact=name).first()
    if person is None:
        raise NotFound(f"There is no person called {name}. Add them with `interlock user add`.")
    return person


def _set_password(person: Person, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, person)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
    person.set_password(password)


def _record(action: str, person: Person, **more: object) -> None:
    detail = {
        "person": person.username,
        "roles": person.roles,
        "groups": person.groups,
        "active": person.is_active,
        **more,
    }
    audit.record(action, owner=Owner.HUMAN, detail=detail)
