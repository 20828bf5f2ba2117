"""People and their API tokens. `by` is who acts; None is the command line."""

import re
import secrets
import zoneinfo
from collections.abc import Sequence
from uuid import UUID

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from interlock import access, live
from interlock.actions import audit
from interlock.models import Person, Token
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid, NotFound
from interlock.protocol.states import Owner, Role

_NAME = re.compile(r"[\w.@+-]{1,150}")


def new_password() -> str:
    """79 bits, in letters and digits that cannot be mistaken for one another."""
    alphabet = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(alphabet) for _ in range(4)) for _ in range(4))


def add_person(
    name: str,
    *,
    roles: Sequence[Role],
    groups: Sequence[str] = (),
    password: str | None,
    by: Person | None = None,
) -> Person:
    _require_admin(by)
    if not _NAME.fullmatch(name):
        raise Invalid("A name has up to 150 letters, digits and the signs . @ + - _ only.")
    person = Person(username=Person.normalize_username(name))
    person.roles, person.groups = sorted({role.value for role in roles}), _groups(groups)
    _set_password(person, password)
    try:
        with transaction.atomic():
            person.save()
            _record("person.added", person, by)
    except IntegrityError:
        raise Conflict(f"{name} exists already.") from None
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
    by: Person | None = None,
) -> Person:
    _require_admin(by)
    person = _lock(name)
    if roles is not None:
        person.roles = sorted({role.value for role in roles})
    if groups is not None:
        person.groups = _groups(groups)
    if password is not None:
        _set_password(person, password)
    if active is not None:
        person.is_active = active
    if person == by and not access.may_manage(person):
        raise Conflict("You cannot take away your own access as an admin. Another admin can.")
    person.save()
    _record("person.changed", person, by, password_changed=password is not None)
    live.person_changed(person.pk)
    return person


@transaction.atomic
def change_own_password(person: Person, *, old: str, new: str) -> Person:
    person = _lock(person.username)
    if not person.check_password(old):
        raise Invalid("The current password is not correct.")
    _set_password(person, new)
    person.save(update_fields=["password"])
    _record("person.changed", person, person, password_changed=True)
    live.person_changed(person.pk)
    return person


@transaction.atomic
def change_own_time_zone(person: Person, name: str) -> None:
    known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    person.time_zone = known.get(name.strip().lower().replace(" ", "_"), "")
    if not person.time_zone:
        raise Invalid("This is not a time zone. Choose one such as Europe/Paris or UTC.")
    person.save(update_fields=["time_zone"])
    _record("person.changed", person, person, time_zone=person.time_zone)


@transaction.atomic
def record_session(action: str, *, person: Person | None, name: str, address: str) -> None:
    detail: dict[str, object] = {"person": name, "address": address}
    audit.record(
        action, owner=Owner.HUMAN, actor=person.username if person else None, detail=detail
    )


@transaction.atomic
def create_token(name: str, *, label: str = "", by: Person | None = None) -> str:
    person = _lock(name)
    access.require(by in (None, person), "people create tokens only for themselves")
    secret = f"ilk_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(person=person, digest=Token.digest_of(secret), label=label[:100])
    _record_token("token.created", token, by)
    return secret


@transaction.atomic
def revoke_token(token_id: UUID, *, by: Person) -> Person:
    """Returns whose it was."""
    token = Token.objects.select_for_update().filter(pk=token_id).first()
    if token is None:
        raise NotFound("This token has already been revoked.")
    if token.person != by:
        _require_admin(by)
    _record_token("token.revoked", token, by)
    token.delete()
    return token.person


def _require_admin(by: Person | None) -> None:
    access.require(by is None or access.may_manage(by), "managing people needs the admin role")


def _lock(name: str) -> Person:
    people = Person.objects.select_for_update(no_key=True)
    if (person := people.filter(username__iexact=values.storable(name)).first()) is None:
        raise NotFound(f"There is no person called {name}. Add them with `interlock user add`.")
    return person


def _groups(names: Sequence[str]) -> list[str]:
    return sorted({values.storable(name.strip()) for name in names} - {""})


def _set_password(person: Person, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, person)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from None
    person.set_password(password)


def _record(action: str, person: Person, by: Person | None, **more: object) -> None:
    detail = {
        "person": person.username,
        "roles": person.roles,
        "groups": person.groups,
        "active": person.is_active,
        **more,
    }
    audit.record(action, owner=Owner.HUMAN, actor=by.username if by else None, detail=detail)


def _record_token(action: str, token: Token, by: Person | None) -> None:
    detail = {"person": token.person.username, "token_id": token.pk, "label": token.label}
    audit.record(action, owner=Owner.HUMAN, actor=by.username if by else None, detail=detail)
