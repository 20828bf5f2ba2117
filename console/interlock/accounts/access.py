"""Who may do what. Pages, the API and the websocket all ask here."""

from django.db.models import Exists, OuterRef, Q

from interlock.models import Person, Review, Run, Schedule, Thread, Vote
from interlock.protocol.errors import Forbidden
from interlock.protocol.rules import Terms
from interlock.protocol.states import ReviewKind, ReviewStatus, Role

_READ_ALL = (Role.REVIEWER, Role.OPERATOR, Role.AUDITOR)
_START = (Role.REQUESTER, Role.OPERATOR)


def holds(person: Person, *roles: Role) -> bool:
    return person.is_active and any(role in person.roles for role in (*roles, Role.ADMIN))


def require(allowed: bool, needs: str) -> None:
    if not allowed:
        raise Forbidden(f"You are not allowed to do this: {needs}. Ask an admin for the role.")


def require_person(account: Person) -> None:
    if account.is_service:
        raise Forbidden(
            f"{account.username} is a service. Its token works only for the call API "
            "(/api/v1/calls) and the MCP gateway (/mcp/NAME). This needs a person's token."
        )


def require_entry(person: Person) -> None:
    require_person(person)
    require(holds(person, *Role), "your account has no role")


def may_start(person: Person, thread: Thread | None = None) -> bool:
    if thread is None or thread.creator_id == person.pk:
        return holds(person, *_START)
    return holds(person, Role.OPERATOR)


def may_read(person: Person, run: Run) -> bool:
    """A thread's creator reads all its runs, since each shapes the answers to their own."""
    if holds(person, *_READ_ALL) or _owns(person, run):
        return True
    return may_read_thread(person, run.thread)


def may_read_thread(person: Person, thread: Thread) -> bool:
    return holds(person, *_READ_ALL) or may_start(person, thread)


def may_read_other_runs(person: Person) -> bool:
    """A card then also shows how other calls were decided, and its preview. That may hold what
    only an approved call would let its requester read."""
    return holds(person, *_READ_ALL)


def may_cancel(person: Person, run: Run) -> bool:
    return holds(person, Role.OPERATOR) or _owns(person, run)


def may_operate(person: Person) -> bool:
    """Rewind, compensate, settle unknown outcomes and use the stop switch."""
    return holds(person, Role.OPERATOR)


def may_read_schedule(person: Person, schedule: Schedule) -> bool:
    return holds(person, *_READ_ALL) or _wrote(person, schedule)


def may_change_schedule(person: Person, schedule: Schedule) -> bool:
    """Nobody else may choose what is done in its author's name."""
    return _wrote(person, schedule)


def may_pause_schedule(person: Person, schedule: Schedule) -> bool:
    """Or delete it."""
    return holds(person, Role.OPERATOR) or _wrote(person, schedule)


def may_resume_schedule(person: Person, schedule: Schedule) -> bool:
    """It acts in its author's name, so an operator may undo only another's pause."""
    by_an_operator = schedule.paused_by not in ("", schedule.author.username)
    return _wrote(person, schedule) or (by_an_operator and holds(person, Role.OPERATOR))


def may_read_store(person: Person) -> bool:
    """All of it. Whoever may start runs also has namespaces of their own."""
    return holds(person, *_READ_ALL)


def may_write_store(person: Person) -> bool:
    """All of it. Agents act on what it holds, also in other people's runs."""
    return holds(person, Role.OPERATOR)


def deciding_role(review: Review) -> Role:
    return Role.OPERATOR if review.kind == ReviewKind.UNKNOWN_OUTCOME else Role.REVIEWER


def may_decide(person: Person, review: Review) -> bool:
    return not why_barred(person, review)


def why_barred(person: Person, review: Review) -> str:
    """A rule holds for admins too."""
    is_own_question = review.kind == ReviewKind.QUESTION and _owns(person, review.run)
    if not (holds(person, deciding_role(review)) or is_own_question):
        return f"deciding this needs the {deciding_role(review)} role"
    rules = review.rules
    if not rules or any(counts_for(person, review, terms) for terms in rules):
        return ""
    terms = rules[-1]
    if terms.admits(person.groups, is_requester=False):
        return f'the rule "{terms.rule}" bars the person who started the run'
    return f'the rule "{terms.rule}" leaves this to the group {" or ".join(terms.groups)}'


def counts_for(person: Person, review: Review, terms: Terms) -> bool:
    return terms.admits(person.groups, is_requester=review.run.requester_id == person.pk)


def require_deciding(person: Person, review: Review) -> None:
    if why := why_barred(person, review):
        raise Forbidden(f"You are not allowed to do this: {why}.")


def may_comment(person: Person, run: Run) -> bool:
    """Whoever reads a card reads its comments. An auditor only reads."""
    return holds(person, Role.REVIEWER, *_START) and may_read(person, run)


def may_hand_over(person: Person, review: Review) -> bool:
    """It gives nobody a say, so those whom a rule bars may pass a card on too."""
    return holds(person, Role.REVIEWER, Role.OPERATOR) or may_decide(person, review)


def may_revoke_grants(person: Person, run: Run) -> bool:
    """Revoking only means that people are asked again."""
    return holds(person, Role.REVIEWER) or may_cancel(person, run)


def may_read_rules(person: Person) -> bool:
    """The whole policy, with its history. An agent's contract shows its rules to everybody."""
    return holds(person, *_READ_ALL)


def has_inbox(person: Person) -> bool:
    return holds(person, Role.REVIEWER, *_START)


def may_audit(person: Person) -> bool:
    return holds(person, Role.AUDITOR)


def may_see_workers(person: Person) -> bool:
    return holds(person, Role.OPERATOR, Role.AUDITOR)


def may_see_usage(person: Person) -> bool:
    """Of all runs. One run's usage goes with the run."""
    return holds(person, Role.OPERATOR, Role.AUDITOR)


def may_manage(person: Person) -> bool:
    return holds(person, Role.ADMIN)


def may_erase(person: Person) -> bool:
    """Or place and release a legal hold."""
    return holds(person, Role.ADMIN)


def readable(person: Person, run: str = "") -> Q:
    """`may_read` as a filter. `run` is the path to the run, such as "run__"."""
    require_entry(person)
    if holds(person, *_READ_ALL):
        return Q()
    started = Run.objects.filter(requester=person).values("pk")
    on_own_threads = Run.objects.filter(thread__creator=person).values("pk")
    # An OR across the two tables could use the index of neither.
    return Q(**{f"{run}pk__in": started.union(on_own_threads, all=True)})


def readable_threads(person: Person) -> Q:
    """`may_read_thread` as a filter."""
    require_entry(person)
    return Q() if holds(person, *_READ_ALL) else Q(creator=person)


def readable_schedules(person: Person) -> Q:
    """`may_read_schedule` as a filter."""
    require_entry(person)
    return Q() if holds(person, *_READ_ALL) else Q(author=person)


def decidable(person: Person) -> Q:
    """`may_decide` as a filter on reviews, less those voted on and those asked again."""
    allowed = Q(pk__in=[])
    if holds(person, Role.REVIEWER):
        voted = Vote.objects.filter(
            review=OuterRef("pk"), version=OuterRef("version"), person=person
        )
        # A join would read every waiting run, even for a count that stops early.
        own = Run.objects.filter(pk=OuterRef("run"), requester=person)
        allowed |= (
            ~Q(kind=ReviewKind.UNKNOWN_OUTCOME)
            & (Q(groups=[]) | Q(groups__overlap=person.groups))
            & (Q(bars_requester=False) | ~Q(Exists(own)))
            & ~Q(Exists(voted))
        )
    elif holds(person, *_START):
        allowed |= Q(kind=ReviewKind.QUESTION, run__requester=person)
    if holds(person, Role.OPERATOR):
        allowed |= Q(kind=ReviewKind.UNKNOWN_OUTCOME) & ~is_asked_again()
    return allowed


def is_asked_again() -> Q:
    """Matches a card about a lost call that a newer pending card also asks about.

    Each identical call that is held up opens a card, and one answer closes them all. Lists show
    only the newest, which is the one whose run may still be waiting.
    """
    same = Review.objects.filter(effect=OuterRef("effect"), status=ReviewStatus.PENDING)
    is_newer = Q(created_at__gt=OuterRef("created_at")) | Q(
        created_at=OuterRef("created_at"), pk__gt=OuterRef("pk")
    )
    return Q(Exists(same.filter(is_newer)))


def _owns(person: Person, run: Run) -> bool:
    return run.requester_id == person.pk and holds(person, *_START)


def _wrote(person: Person, schedule: Schedule) -> bool:
    return schedule.author_id == person.pk and holds(person, *_START)
