"""People and their API tokens. `by` is who acts; None is the command line."""

import secrets
from collections.abc import Mapping, Sequence
from uuid import UUID

from django.contrib.auth.hashers import check_password, make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import IntegrityError, transaction
from django.utils import timezone

from interlock import live
from interlock.accounts import access
from interlock.accounts.directory import account_named, as_shown, is_from_provider
from interlock.audit import trail
from interlock.models import Person, Token
from interlock.protocol import expiries, values
from interlock.protocol.errors import Conflict, Invalid, NotFound, Outdated
from interlock.protocol.identities import NAME
from interlock.protocol.states import Owner, Role
from interlock.runs.schedules import records as schedule_records


def new_password() -> str:
    """79 bits, in letters and digits that cannot be mistaken for one another."""
    alphabet = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(alphabet) for _ in range(4)) for _ in range(4))


def hash_password(password: str) -> str:
    """Never call it in a transaction: on a busy machine it takes longer than one may be idle."""
    try:
        validate_password(password)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    return make_password(password)


def add_person(
    name: str,
    *,
    roles: Sequence[Role],
    groups: Sequence[str] = (),
    email: str = "",
    password: str | None,
    by: Person | None = None,
) -> Person:
    require_admin(by)
    if not NAME.fullmatch(name):
        raise Invalid("A name has up to 150 letters, digits and the signs . @ + - _ only.")
    person = Person(username=Person.normalize_username(name), email=clean_email(email))
    person.roles, person.groups = sorted({role.value for role in roles}), clean_groups(groups)
    person.password = make_password(None) if password is None else hash_password(password)
    try:
        with transaction.atomic():
            person.save()
            _record("person.added", person, by)
    except IntegrityError:
        raise Conflict(f"{name} exists already.") from None
    return person


def add_first_admin() -> tuple[str, str] | None:
    """A name and a password, unless somebody is already there."""
    if Person.objects.filter(is_service=False).exists():
        return None
    password = new_password()
    return add_person("admin", roles=[Role.ADMIN], password=password).username, password


def change_person(
    name: str,
    *,
    roles: Sequence[Role] | None = None,
    groups: Sequence[str] | None = None,
    email: str | None = None,
    password: str | None = None,
    password_hash: str | None = None,
    active: bool | None = None,
    shown: Mapping[str, str] | None = None,
    by: Person | None = None,
) -> Person:
    """Changes what is not None. A caller that is in a transaction passes `password_hash`."""
    require_admin(by)
    if password is not None:
        password_hash = hash_password(password)
    with transaction.atomic():
        person = lock(name)
        require_as_shown(person, shown)
        before = described(person)
        if (roles, groups, email, password_hash) != (None,) * 4:
            require_local(person)
        if email is not None:
            person.email = clean_email(email)
        if roles is not None:
            person.roles = sorted({role.value for role in roles})
        if groups is not None:
            person.groups = clean_groups(groups)
        if password_hash is not None:
            person.password = password_hash
        if active is not None:
            person.is_active = active
        if person == by and not access.may_manage(person):
            raise Conflict("You cannot take away your own access as an admin. Another admin can.")
        if described(person) == before and password_hash is None:
            return person
        # On activating too: an older version may have deactivated them, and ended nothing.
        if person.is_active != before["active"]:
            end_all_access(person, by)
        person.save()
        more = {"before": changed(before, person), "password_changed": password_hash is not None}
        _record("person.changed", person, by, **more)
        live.person_changed(person.pk)
    return person


def end_all_access(person: Person, by: Person | None) -> None:
    """Ends their sessions, revokes their tokens and pauses their schedules."""
    person.session_epoch += 1
    # All are locked before the audit chain is, as in `revoke_token`.
    tokens = list(person.tokens.select_for_update().order_by("created_at"))
    schedule_records.pause_all_of(person, f"Its author, {person.username}, was deactivated.")
    for token in tokens:
        _record_token("token.revoked", token, by, reason="Its owner was deactivated.")
        token.delete()


def change_own_password(person: Person, *, old: str, new: str) -> Person:
    require_own_password(person, old, "The current password is not correct.")
    password_hash = hash_password(new)
    with transaction.atomic():
        person = lock_unchanged(person)
        person.password = password_hash
        person.save(update_fields=["password"])
        _record("person.changed", person, person, before={}, password_changed=True)
        live.person_changed(person.pk)
    return person


def require_own_password(person: Person, password: str, refusal: str) -> None:
    """It hashes, so it comes before the transaction. That then begins with `lock_unchanged`."""
    require_local(person)
    if not check_password(password, person.password):
        raise Invalid(refusal)


@transaction.atomic
def change_own_time_zone(person: Person, zone: str) -> None:
    person.time_zone = zone
    person.save(update_fields=["time_zone"])
    _record("person.changed", person, person, before={}, time_zone=person.time_zone)


@transaction.atomic
def record_session(
    action: str, *, person: Person | None, name: str, address: str, **more: object
) -> None:
    detail = {"person": name, "address": address, **more}
    trail.record(
        action, owner=Owner.HUMAN, actor=person.username if person else None, detail=detail
    )


@transaction.atomic
def create_token(name: str, *, label: str = "", expires: str = "", by: Person | None = None) -> str:
    """For a person or a service. `expires` is as `expiries.read` takes it."""
    person = lock_account(name)
    if person.is_service:
        require_admin(by)
    else:
        access.require(by in (None, person), "people create tokens only for themselves")
    if not person.is_active:
        raise Conflict(f"{person.username} is deactivated, and gets no token until activated.")
    secret = Token.PREFIX + secrets.token_urlsafe(32)
    token = Token.objects.create(
        person=person,
        digest=Token.digest_of(secret),
        label=label[:100],
        expires_at=expiries.read(expires, timezone.now()),
    )
    _record_token("token.created", token, by, expires_at=token.expires_at)
    return secret


@transaction.atomic
def revoke_token(token_id: UUID, *, by: Person | None) -> Person:
    """Returns whose it was."""
    token = Token.objects.select_for_update().filter(pk=token_id).first()
    if token is None:
        raise NotFound("There is no such token, or it has already been revoked.")
    if token.person != by:
        require_admin(by)
    _record_token("token.revoked", token, by)
    token.delete()
    return token.person


def require_local(person: Person) -> None:
    if is_from_provider(person):
        raise Conflict(
            f"{person.username} uses single sign-on. Their roles, groups, email address and way "
            "of signing in are set at the identity provider."
        )


def lock(name: str) -> Person:
    """A person, and never a service."""
    person = lock_account(name)
    if person.is_service:
        raise Conflict(f"{person.username} is a service, not a person. See `interlock service`.")
    return person


def lock_account(name: str) -> Person:
    return account_named(name, Person.objects.select_for_update(no_key=True))


def lock_unchanged(person: Person) -> Person:
    """Refuses if they have been deactivated or given a new password since `person` was read."""
    locked = lock(person.username)
    if locked.get_session_auth_hash() != person.get_session_auth_hash():
        raise Conflict("Your account has just changed, so nothing was done. Sign in again.")
    return locked


def require_as_shown(person: Person, shown: Mapping[str, str] | None) -> None:
    """`shown` has the parts of `as_shown` that a change rests on, as the admin saw them."""
    now = as_shown(person) if shown else {}
    if newer := {part: now[part] for part, seen in (shown or {}).items() if now[part] != seen}:
        raise Outdated(
            f"Somebody changed the {' and '.join(newer)} of {person.username} after you opened "
            "this page, so nothing was saved. It now shows their change.",
            newer,
        )


def clean_groups(names: Sequence[str]) -> list[str]:
    return sorted({values.storable(name.strip()) for name in names} - {""})


def clean_email(typed: str) -> str:
    if address := typed.strip():
        try:
            validate_email(address)
            # Django's check lets through control characters in quotes, and more than a row holds.
            valid = address.isprintable() and len(address) <= 254
        except ValidationError:
            valid = False
        if not valid:
            raise Invalid("This is not an email address. Write it as name@example.com.")
    return address


def described(person: Person) -> dict[str, object]:
    return {
        "person": person.username,
        "email": person.email,
        "roles": person.roles,
        "groups": person.groups,
        "active": person.is_active,
    }


def changed(before: dict[str, object], person: Person) -> dict[str, object]:
    """The parts of `before` that are different now."""
    now = described(person)
    return {name: was for name, was in before.items() if was != now[name]}


def require_admin(by: Person | None) -> None:
    access.require(by is None or access.may_manage(by), "managing people needs the admin role")


def _record(action: str, person: Person, by: Person | None, **more: object) -> None:
    detail = described(person) | more
    trail.record(action, owner=Owner.HUMAN, actor=by.username if by else None, detail=detail)


def _record_token(action: str, token: Token, by: Person | None, **more: object) -> None:
    kind = "service" if token.person.is_service else "person"
    detail = {kind: token.person.username, "token_id": token.pk, "label": token.label, **more}
    trail.record(action, owner=Owner.HUMAN, actor=by.username if by else None, detail=detail)
