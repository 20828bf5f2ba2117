"""Services: the accounts of agents that run elsewhere."""

from django.contrib.auth.hashers import make_password
from django.db import transaction

from interlock.accounts.people import require_admin
from interlock.audit import trail
from interlock.models import Agent, Person
from interlock.protocol.states import Owner


@transaction.atomic
def add_service(name: str, *, by: Person | None = None) -> Person:
    require_admin(by)
    service = Person.objects.create(username=name, is_service=True, password=make_password(None))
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
    actor = by.username if by else None
    trail.record("service.added", owner=Owner.HUMAN, actor=actor, detail={"service": name})
    return service
