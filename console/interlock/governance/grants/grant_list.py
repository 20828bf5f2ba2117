"""The grants that a person may see."""

from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.models import Grant, Person
from interlock.protocol.errors import NotFound
from interlock.protocol.states import ENDED


def list_grants(
    person: Person, *, run: UUID | None = None, active: bool = False
) -> QuerySet[Grant]:
    found = _with_details().filter(access.readable(person, "run__"))
    if run:
        found = found.filter(run=run)
    if active:
        has_uses_left = Q(uses=None) | Q(used__lt=F("uses"))
        found = found.filter(has_uses_left, revoked_by="", expires_at__gt=Now())
        found = found.exclude(run__status__in=ENDED)
    return found


def get_grant(person: Person, grant_id: UUID) -> Grant:
    grant = _with_details().filter(pk=grant_id).first()
    if grant is None:
        raise NotFound(f"There is no grant {grant_id}.")
    access.require(access.may_read(person, grant.run), "this run is somebody else's")
    return grant


def _with_details() -> QuerySet[Grant]:
    found = Grant.objects.select_related("run", "review", "granter")
    return found.defer("run__input", "run__output", "run__trace", "review__raised", "review__value")
