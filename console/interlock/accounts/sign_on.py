"""Lets in the people whom the identity provider vouches for."""

from allauth.socialaccount.models import SocialAccount
from django.db import IntegrityError, transaction

from interlock import live
from interlock.accounts import people
from interlock.audit import trail
from interlock.conf.oidc import PROVIDER_ID
from interlock.models import Person
from interlock.protocol.errors import Forbidden, Invalid
from interlock.protocol.identities import NAME, Identity
from interlock.protocol.states import Owner

_NO_ROLE = "None of your groups gives a role in Interlock. Ask an admin which group to join."
_DEACTIVATED = "Your account is deactivated. Ask an admin to activate it again."
_NO_NAME = "The identity provider sent no usable username. Ask an admin to check its claims."
_GROUPS_LEFT_OUT = (
    "The identity provider left out your groups, as Entra ID does for somebody in more than 200. "
    "Nothing about your account was changed. Ask an admin to have it send only the groups that "
    "are assigned to Interlock, or app roles in their place."
)
_TAKEN = (
    "Another account in Interlock already has your {}, and accounts are never merged. "
    "Sign in to that account, or ask an admin."
)


def admit(identity: Identity, *, address: str) -> Person:
    with transaction.atomic():
        account = SocialAccount.objects.filter(provider=PROVIDER_ID, uid=identity.key).first()
        person = people.lock(account.user.username) if account else None
        try:
            if identity.groups_left_out:
                raise Forbidden(_GROUPS_LEFT_OUT)
            if person is None:
                return _add(identity)
            _update(person, identity)
            if person.is_active and person.roles:
                return person
            refusal = Forbidden(_NO_ROLE if person.is_active else _DEACTIVATED)
        except Forbidden as error:
            refusal = error
        people.record_session(
            "person.sign_in_refused",
            person=None,
            name=person.username if person else identity.name or "an unknown name",
            address=address,
            reason=refusal.message,
            subject=identity.subject,
            groups=identity.groups,
        )
    # After the commit: somebody who is refused must still lose the roles that they had.
    raise refusal


def _add(identity: Identity) -> Person:
    if not identity.roles:
        raise Forbidden(_NO_ROLE)
    name = Person.normalize_username(identity.name)
    if not NAME.fullmatch(name):
        raise Forbidden(_NO_NAME)
    person = Person(username=name, email=_email(identity))
    if _is_anothers(person.email, person):
        raise Forbidden(_TAKEN.format("email address"))
    person.roles, person.groups = _roles(identity), people.clean_groups(identity.groups)
    person.set_unusable_password()
    try:
        with transaction.atomic():
            person.save()
            SocialAccount.objects.create(user=person, provider=PROVIDER_ID, uid=identity.key)
    except IntegrityError:
        raise Forbidden(_TAKEN.format("username")) from None
    _record("person.provisioned", person, identity)
    return person


def _update(person: Person, identity: Identity) -> None:
    """The name stays, since the audit trail knows them by it."""
    before = people.described(person)
    person.roles, person.groups = _roles(identity), people.clean_groups(identity.groups)
    if not _is_anothers(email := _email(identity), person):
        person.email = email
    if people.described(person) == before:
        return
    if not person.roles:
        # Sessions are bound to this field, which gets a new random value, so they all end.
        person.set_unusable_password()
    person.save()
    _record("person.synced", person, identity, before=people.changed(before, person))
    live.person_changed(person.pk)


def _roles(identity: Identity) -> list[str]:
    return sorted(role.value for role in identity.roles)


def _email(identity: Identity) -> str:
    try:
        return people.clean_email(identity.email)
    except Invalid:
        return ""


def _is_anothers(email: str, person: Person) -> bool:
    return bool(email) and Person.objects.filter(email__iexact=email).exclude(pk=person.pk).exists()


def _record(action: str, person: Person, identity: Identity, **more: object) -> None:
    detail = people.described(person) | {"issuer": identity.issuer, "subject": identity.subject}
    trail.record(action, owner=Owner.POLICY, detail=detail | more)
