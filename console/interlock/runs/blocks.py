"""The threads of agents that run elsewhere whose calls are refused."""

from django.db.models import OuterRef, QuerySet, Subquery

from interlock.accounts import access
from interlock.models import Person, Run, Thread
from interlock.protocol import values


def blocked() -> QuerySet[Thread]:
    # The second condition is implied, but lets Postgres use its index.
    return Thread.objects.filter(blocked_at__isnull=False).exclude(outside_key="")


def list_blocked(person: Person, *, agent: str = "") -> QuerySet[Thread]:
    """Each with the `run_id` and the `run_status` of the run that has blocked it."""
    needs = "seeing blocked threads needs the reviewer, operator or auditor role"
    access.require(access.may_read_other_runs(person), needs)
    last = Run.objects.filter(thread=OuterRef("pk")).order_by("-created_at")[:1]
    found = blocked().filter(agent=values.storable(agent)) if agent else blocked()
    return found.annotate(
        run_id=Subquery(last.values("pk")), run_status=Subquery(last.values("status"))
    )
