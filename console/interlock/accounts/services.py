"""Services: the accounts of agents that run elsewhere. `by` is who acts; None is a command."""

import re

from django.contrib.auth.hashers import make_password
from django.db import IntegrityError, transaction

from interlock.accounts import directory
from interlock.accounts.people import require_admin
from interlock.audit import trail
from interlock.governance.rules import projects, versions
from interlock.models import Agent, Person
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid, NotFound
from interlock.protocol.states import Owner

# It is also an agent's name, which goes into addresses and has at most 100 characters.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


@transaction.atomic
def add_service(name: str, *, by: Person | None = None) -> Person:
    """It gets the policy in force in the same transaction, so no call of it meets none."""
    require_admin(by)
    if not _NAME.fullmatch(name):
        raise Invalid(
            "A service's name has up to 100 letters from a to z, digits and the signs . - _ only, "
            "and begins with a letter or a digit."
        )
    projects.lock()
    _require_free(name)
    try:
        service = Person.objects.create(
            username=name, is_service=True, password=make_password(None)
        )
    except IntegrityError:
        raise Conflict(f"{name} exists already.") from None
    Agent.objects.create(
        name=name,
        is_service=True,
        position=0,
        tools=[],
        compensable=[],
        outline={},
        takes_messages=False,
        examples=[],
    )
    versions.govern_new_service(name)
    _record("service.added", service, by)
    return service


def _require_free(name: str) -> None:
    if taken := directory.named(name):
        kind = "a service" if taken.is_service else "a person"
        raise Conflict(f"{taken.username} exists already, as {kind}. Choose another name.")
    if agent := Agent.objects.filter(name__iexact=name).first():
        raise Conflict(f"{agent.name} exists already, as a hosted agent. Choose another name.")


@transaction.atomic
def set_active(name: str, active: bool, *, by: Person | None = None) -> Person:
    require_admin(by)
    service = lock(name)
    if service.is_active != active:
        service.is_active = active
        service.save(update_fields=["is_active"])
        _record("service.activated" if active else "service.deactivated", service, by)
    return service


def lock(name: str) -> Person:
    services = Person.objects.select_for_update(no_key=True).filter(is_service=True)
    if (service := services.filter(username__iexact=values.storable(name)).first()) is None:
        raise NotFound(f"There is no service called {name}. Add it with `interlock service add`.")
    return service


def _record(action: str, service: Person, by: Person | None) -> None:
    trail.record(
        action,
        owner=Owner.HUMAN,
        actor=by.username if by else None,
        agent=service.username,
        detail={"service": service.username},
    )
