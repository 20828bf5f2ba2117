"""The second factor of local accounts: codes from an authenticator app."""

from collections.abc import Mapping

from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import TOTP
from django.db import transaction

from interlock.accounts import people
from interlock.accounts.directory import has_totp
from interlock.audit import trail
from interlock.models import Person
from interlock.protocol.errors import Conflict, Invalid, Refusal
from interlock.protocol.states import Owner

_WRONG = "This code is wrong or already used. Enter the next one from your app."
_WRONG_PASSWORD = "The password is not correct."


def turn_on(person: Person, *, secret: str, code: str, password: str) -> None:
    people.require_own_password(person, password, _WRONG_PASSWORD)
    with transaction.atomic():
        person = people.lock_unchanged(person)
        if has_totp(person):
            raise Conflict("Two-step sign-in is on already.")
        # Checked as at a sign-in, so that this code too is used up.
        if not TOTP.activate(person, secret).validate_code(code):
            raise Invalid(_WRONG)
        _record("person.totp_enabled", person, person)


def turn_off(person: Person, *, password: str) -> None:
    people.require_own_password(person, password, _WRONG_PASSWORD)
    with transaction.atomic():
        _remove("person.totp_disabled", people.lock_unchanged(person), person)


@transaction.atomic
def reset(name: str, *, shown: Mapping[str, str] | None = None, by: Person | None = None) -> None:
    people.require_admin(by)
    person = people.lock(name)
    people.require_as_shown(person, shown)
    if person == by:
        raise Conflict("Turn off your own two-step sign-in on your account page.")
    _remove("person.totp_reset", person, by)


def verify(person: Person, code: str, *, address: str) -> None:
    with transaction.atomic():
        # The lock also makes one of two requests with the same code come second.
        person = people.lock(person.username)
        try:
            return _verify(person, code)
        except Refusal as error:
            refusal = error
        people.record_session(
            "person.totp_failed",
            person=None,
            name=person.username,
            address=address,
            reason=refusal.message,
        )
    raise refusal


def _verify(person: Person, code: str) -> None:
    authenticator = Authenticator.objects.filter(user=person).first()
    if authenticator is None or not person.is_active:
        raise Conflict("Your account has changed since you gave your password. Start again.")
    if not TOTP(authenticator).validate_code(code):
        raise Invalid(_WRONG)


def _remove(action: str, person: Person, by: Person | None) -> None:
    removed, _ = Authenticator.objects.filter(user=person).delete()
    if not removed:
        raise Conflict(f"Two-step sign-in is not on for {person.username}.")
    _record(action, person, by)


def _record(action: str, person: Person, by: Person | None) -> None:
    actor = by.username if by else None
    trail.record(action, owner=Owner.HUMAN, actor=actor, detail={"person": person.username})
