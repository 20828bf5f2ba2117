"""Who may do what. Pages, the API and the websocket all ask here."""

from django.db.models import Q

from interlock.models import Person, Review, Run, Thread
from interlock.protocol.errors import Forbidden
from interlock.protocol.states import ReviewKind, Role

_READ_ALL = (Role.REVIEWER, Role.OPERATOR, Role.AUDITOR)
_START = (Role.REQUESTER, Role.OPERATOR)


def holds(person: Person, *roles: Role) -> bool:
    return person.is_active and any(role in person.roles for role in (*roles, Role.ADMIN))


def require(allowed: bool, needs: str) -> None:
    if not allowed:
        raise Forbidden(f"You are not allowed to do this: {needs}. Ask an admin for the role.")


def require_entry(person: Person) -> None:
    require(holds(person, *Role), "your account has no role")


def may_start(person: Person, thread: Thread | None = None) -> bool:
    if thread is None or thread.creator_id == person.pk:
        return holds(person, *_START)
    return holds(person, Role.OPERATOR)


def may_read(person: Person, run: Run) -> bool:
    return holds(person, *_READ_ALL) or _owns(person, run)


def may_read_thread(person: Person, thread: Thread) -> bool:
    return holds(person, *_READ_ALL) or may_start(person, thread)


def may_cancel(person: Person, run: Run) -> bool:
    return holds(person, Role.OPERATOR) or _owns(person, run)


def may_operate(person: Person) -> bool:
    """Rewind, compensate, settle unknown outcomes and use the stop switch."""
    return holds(person, Role.OPERATOR)


def deciding_role(review: Review) -> Role:
    return Role.OPERATOR if review.kind == ReviewKind.UNKNOWN_OUTCOME else Role.REVIEWER


def may_decide(person: Person, review: Review) -> bool:
    return holds(person, deciding_role(review)) or (
        review.kind == ReviewKind.QUESTION and _owns(person, review.run)
    )


def require_deciding(person: Person, review: Review) -> None:
    require(may_decide(person, review), f"deciding this needs the {deciding_role(review)} role")


def has_inbox(person: Person) -> bool:
    return holds(person, Role.REVIEWER, *_START)


def may_audit(person: Person) -> bool:
    return holds(person, Role.AUDITOR)


def may_see_workers(person: Person) -> bool:
    return holds(person, Role.OPERATOR, Role.AUDITOR)


def may_manage(person: Person) -> bool:
    return holds(person, Role.ADMIN)


def readable(person: Person, run: str = "", owner: str = "requester") -> Q:
    """`may_read` as a filter. `run` is the path to the run, such as "run__"."""
    require_entry(person)
    return Q() if holds(person, *_READ_ALL) else Q(**{run + owner: person})


def decidable(person: Person) -> Q:
    """`may_decide` as a filter on reviews."""
    allowed = Q(pk__in=[])
    if holds(person, Role.REVIEWER):
        allowed |= ~Q(kind=ReviewKind.UNKNOWN_OUTCOME)
    elif holds(person, *_START):
        allowed |= Q(kind=ReviewKind.QUESTION, run__requester=person)
    if holds(person, Role.OPERATOR):
        allowed |= Q(kind=ReviewKind.UNKNOWN_OUTCOME)
    return allowed


def _owns(person: Person, run: Run) -> bool:
    return run.requester_id == person.pk and holds(person, *_START)
