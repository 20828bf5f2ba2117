"""Services: the accounts of agents that run elsewhere. `by` is who acts; None is a command."""

import re
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import IntegrityError, transaction
from django.db.models import Count, Max, OuterRef, QuerySet, Subquery

from interlock import live
from interlock.accounts import directory
from interlock.accounts.people import end_all_access, require_admin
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
    versions.govern(name, versions.project_for(name), "adding a service")
    _record("service.added", service, by)
    return service


def _require_free(name: str) -> None:
    if taken := directory.named(name):
        kind = "a service" if taken.is_service else "a person"
        raise Conflict(f"{taken.username} exists already, as {kind}. Choose another name.")
    if agent := Agent.objects.filter(name__iexact=name).first():
        raise Conflict(f"{agent.name} exists already, as a hosted agent. Choose another name.")


@transaction.atomic
def set_active(name: str, active: bool, *, by: Person | None = None) -> None:
    require_admin(by)
    service = _named(name, Person.objects.select_for_update(no_key=True))
    if service.is_active == active:
        return
    end_all_access(service, by)
    service.is_active = active
    service.save()
    _record("service.activated" if active else "service.deactivated", service, by)
    live.everything_changed()


@transaction.atomic
def move(name: str, folder: projects.Folder) -> None:
    """Puts it under the policy of another project."""
    projects.lock()
    service, project = named(name), projects.find(folder)
    if project is None:
        raise NotFound(f"No worker has loaded {folder.policy_path}. Start one.")
    if service.username not in projects.services_of(project.pk):
        versions.govern(service.username, project, "interlock service set")
        _record("service.moved", service, None, policy=project.policy_path)


def list_services(*, search: str = "", by: Person | None = None) -> QuerySet[Any]:
    """Each with its `token_count`, `last_used_at` and `policy_path`."""
    require_admin(by)
    paths = Agent.objects.filter(name=OuterRef("username")).values("project__policy_path")
    found = Person.objects.filter(is_service=True, username__icontains=search)
    return found.order_by("username").annotate(
        token_count=Count("tokens"),
        last_used_at=Max("tokens__last_used_at"),
        policy_path=Subquery(paths),
    )


def get_service(service_id: int, *, by: Person) -> Any:
    if (service := list_services(by=by).filter(pk=service_id).first()) is None:
        raise NotFound("There is no such service.")
    return service


def named(name: str) -> Any:
    return _named(name, list_services())


def _named(name: str, among: QuerySet[Person]) -> Person:
    found = among.filter(is_service=True, username__iexact=values.storable(name)).first()
    if found is None:
        raise NotFound(f"There is no service called {name}. Add it with `interlock service add`.")
    return found


def _record(action: str, service: Person, by: Person | None, **more: str) -> None:
    trail.record(
        action,
        owner=Owner.HUMAN,
        actor=by.username if by else None,
        agent=service.username,
        detail={"service": service.username, **more},
    )
