"""The second factors of local accounts: an authenticator app, passkeys and recovery codes.

allauth stores and checks them. This module puts what happens to them in the audit trail.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from allauth.mfa.models import Authenticator
from django.db import transaction

from interlock.accounts import people
from interlock.audit import trail
from interlock.models import Person
from interlock.protocol.errors import Conflict, Refusal
from interlock.protocol.states import Owner

Type = Authenticator.Type
_ADDED = {
    Type.TOTP: "person.totp_enabled",
    Type.WEBAUTHN: "person.passkey_added",
    Type.RECOVERY_CODES: "person.recovery_codes_created",
}
_REMOVED = {
    Type.TOTP: "person.totp_disabled",
    Type.WEBAUTHN: "person.passkey_removed",
    Type.RECOVERY_CODES: "person.recovery_codes_removed",
}


def of(person: Person) -> list[Authenticator]:
    return list(Authenticator.objects.filter(user=person).order_by("pk"))


def recovery_codes_left(person: Person) -> int:
    codes = Authenticator.objects.filter(user=person, type=Type.RECOVERY_CODES).first()
    try:
        return len(codes.wrap().get_unused_codes()) if codes else 0
    except Conflict:
        # The secret key has changed, so none of them works.
        return 0


@contextmanager
def changing(person: Person, *, password: str) -> Iterator[None]:
    """Checks the password, then runs the block in a transaction, and records each factor that
    the block adds or removes. allauth's signals would not do: some come after the commit."""
    people.require_own_password(person, password, "The password is not correct.")
    with transaction.atomic():
        people.lock_unchanged(person)
        before = of(person)
        yield
        after = of(person)
        for factor in before:
            if factor not in after:
                _record(_REMOVED[factor.type], person, person, **_name_of(factor))
        for factor in after:
            if factor not in before:
                _record(_ADDED[factor.type], person, person, **_name_of(factor))


@transaction.atomic
def reset(name: str, *, shown: Mapping[str, str] | None = None, by: Person | None = None) -> None:
    """Removes all of a person's factors."""
    people.require_admin(by)
    person = people.lock(name)
    people.require_as_shown(person, shown)
    if person == by:
        raise Conflict("Turn off your own two-step sign-in on your account page.")
    removed, _ = Authenticator.objects.filter(user=person).delete()
    if not removed:
        raise Conflict(f"Two-step sign-in is not on for {person.username}.")
    _record("person.totp_reset", person, by)


def verify(person: Person, check: Callable[[], Authenticator], *, address: str) -> None:
    """Runs `check`, which returns the factor that the person proved, or raises a `Refusal`."""
    name = person.username
    with transaction.atomic():
        try:
            # The lock also makes one of two requests with the same code come second.
            if not people.lock_unchanged(person).is_active:
                raise Conflict("Your account has been deactivated.")
            if check().type == Type.RECOVERY_CODES:
                _record("person.recovery_code_used", person, person, address=address)
            return
        except Refusal as error:
            refusal = error
        people.record_session(
            "person.totp_failed", person=None, name=name, address=address, reason=refusal.message
        )
    raise refusal


def _name_of(factor: Authenticator) -> dict[str, str]:
    return {"label": factor.wrap().name} if factor.type == Type.WEBAUTHN else {}


def _record(action: str, person: Person, by: Person | None, **more: str) -> None:
    detail: dict[str, object] = {"person": person.username, **more}
    trail.record(action, owner=Owner.HUMAN, actor=by.username if by else None, detail=detail)
