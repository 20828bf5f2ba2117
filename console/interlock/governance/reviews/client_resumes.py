"""A LangGraph client's resume, which is one or more decisions like any other."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F

from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.reviews import deciding
from interlock.models import Leg, Review, Run, Token
from interlock.protocol import resumes, values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.options import Options
from interlock.protocol.states import ReviewKind, ReviewStatus, RunStatus
from interlock.protocol.values import Json
from interlock.runs import legs, threads
from interlock.runs.transitions import lock_run

_IN_MAP = "interlock_review:"


@dataclass(frozen=True, kw_only=True)
class Resume:
    token: Token
    thread_id: UUID
    agent: str
    options: Options
    following: legs.Following
    # The version of each review that was open when the client read the checkpoint which it names.
    on_screen: dict[UUID, int]


def as_checkpoint_map(pending: Iterable[Review]) -> dict[str, Json]:
    """Chat clients name no interrupt, but they send back the checkpoint that they last read.

    Its id is not enough: a subagent's cards all wait at one checkpoint of the root graph.
    """
    return {f"{_IN_MAP}{review.pk}": review.version for review in pending}


def from_checkpoint_map(given: dict[str, Json] | None) -> dict[UUID, int]:
    ours = {key: version for key, version in (given or {}).items() if key.startswith(_IN_MAP)}
    try:
        return {UUID(key.removeprefix(_IN_MAP)): version for key, version in ours.items()}
    except ValueError:
        raise Invalid.at({"checkpoint": "Send its checkpoint_map as you got it."}) from None


def note_shown(token: Token, shown: Iterable[Review]) -> None:
    theirs = [each for each in shown if each.is_pending and access.may_decide(token.person, each)]
    # In one order, so that two requests cannot each wait for a row of the other.
    theirs.sort(key=lambda review: review.pk)
    if theirs:
        prepared.later(
            "INSERT INTO interlock_showing (review_id, token_id, version) "
            "SELECT unnest(%s::uuid[]), %s, unnest(%s::integer[]) "
            "ON CONFLICT (review_id, token_id) DO UPDATE SET version = excluded.version",
            [[each.pk for each in theirs], token.pk, [each.version for each in theirs]],
        )


@transaction.atomic
def with_answer(resume: Resume, answer: Json) -> Leg:
    """All of its decisions are made, or none."""
    _lock(resume)
    if resumes.names_interrupts(answer):
        return _decide(resume, answer, named=True)
    if decided := _decided_meanwhile(resume):
        return _follow(resume, decided, answer)
    id, _ = _only_one_seen(resume)
    return _decide(resume, {id: answer}, named=False)


@transaction.atomic
def past_breakpoint(resume: Resume) -> Leg:
    _lock(resume)
    if decided := _decided_meanwhile(resume):
        return _follow(resume, decided, {"type": "approve"})
    id, review = _only_one_seen(resume)
    if review.kind != ReviewKind.BREAKPOINT:
        raise Conflict(f"This thread waits for an answer. {_form({id: [review]})}")
    return _decide(resume, {id: {"type": "approve"}}, named=False)


@transaction.atomic
def from_parent_graph(resume: Resume, answers: dict[str, Json]) -> Leg | None:
    """A resumed parent runs its node again, so each `RemoteGraph` in it sends its input again,
    with the parent's answers. None if this is a new call, which that task has not made before."""
    following = resume.following
    calls = Leg.objects.filter(run__thread=resume.thread_id, pk=F("run"), caller=following.caller)
    if not (following.caller and calls.exists()):
        return None
    _lock(resume)
    same = calls.filter(caller_input=following.caller_input).order_by("created_at").last()
    # An input with a time in it is another one on every replay.
    if not (leg := same or calls.filter(run__status=RunStatus.WAITING).first()):
        return None
    run = leg.run
    asked = list(run.reviews.order_by("created_at", "position"))
    if run.status == RunStatus.WAITING and not answers:
        # The parent was resumed without an id, and keeps such an answer to itself.
        raise Conflict(
            "Resume the parent graph with the interrupt's id, as in "
            f"Command(resume={{{asked[-1].public_id!r}: ANSWER}})."
        )
    answered = [review for review in asked if review.public_id in answers]
    if pending := {review.public_id for review in answered if review.is_pending}:
        return _decide(resume, {id: answers[id] for id in pending}, named=True)
    for id, group in threads.by_interrupt(answered).items():
        _require_agreement(group, answers[id])
    return run.legs.latest("created_at")


@transaction.atomic
def too_late(resume: Resume, decided: list[Review], answer: Json) -> Leg:
    """An answer from a client that last saw these reviews. It never lands on a later one."""
    _lock(resume)
    if not resumes.names_interrupts(answer):
        decided = _decided_meanwhile(resume) or decided
    return _follow(resume, decided, answer)


def _decided_meanwhile(resume: Resume) -> list[Review]:
    """The reviews on the client's screen, if all have been closed. Any other change is refused."""
    if not resume.on_screen:
        return []
    shown = Review.objects.filter(run__thread=resume.thread_id, pk__in=resume.on_screen)
    reviews = list(shown.order_by("created_at", "position"))
    if not any(review.is_pending for review in reviews):
        return reviews
    for review in reviews:
        if not review.is_pending or review.version != resume.on_screen[review.pk]:
            raise Conflict(
                f"A review that you saw was {review.outcome_words} since. "
                "Read the thread's state again."
            )
    return []


def _follow(resume: Resume, decided: list[Review], answer: Json) -> Leg:
    """The run's latest leg, for a client whose answer agrees with what was decided."""
    groups = threads.by_interrupt(decided)
    if not groups:
        raise Conflict("An answer cannot go to an earlier checkpoint. Read the state again.")
    answers = answer if resumes.names_interrupts(answer) else {[*groups][-1]: answer}
    if not answers.keys() <= groups.keys():
        # The client has learnt of a later interrupt in some other way, such as its stream.
        return _decide(resume, answers, named=True)
    for id in answers:
        _require_agreement(groups[id], answers[id])
    return decided[-1].run.legs.latest("created_at")


def _require_agreement(decided: list[Review], answer: Json) -> None:
    """Somebody has decided meanwhile. If they agree, the client may as well go on."""
    bodies = resumes.decisions([review.question for review in decided], answer)
    for review, body in zip(decided, bodies, strict=False):
        made = {"args": review.decision_args, "value": review.decision_value}
        if body.get("type") != review.decision_type or any(body.get(k) != made[k] for k in made):
            raise Conflict(f"This was already {review.outcome_words}.")


def _lock(resume: Resume) -> None:
    thread = threads.get_thread(resume.token.person, resume.thread_id, lock=True)
    if thread.agent not in ("", resume.agent):
        raise Conflict(f"This thread belongs to {thread.agent!r}, and not to {resume.agent!r}.")


def _only_one_seen(resume: Resume) -> tuple[str, Review]:
    """Without an id, an answer could land on a later call that nobody has seen."""
    pending = threads.by_interrupt(threads.pending(resume.thread_id))
    if not pending:
        raise Conflict("Nothing on this thread is waiting. To start a run, send an input or {}.")
    if settings.REQUIRE_INTERRUPT_IDS:
        raise Conflict(f"This console wants every resume to name its interrupt. {_form(pending)}")
    if len(pending) > 1:
        raise Conflict(f"{len(pending)} interrupts are pending. {_form(pending)}")
    [(id, group)] = pending.items()
    access.require_deciding(resume.token.person, group[0])
    _require_seen(resume, pending)
    return id, group[0]


def _require_seen(resume: Resume, pending: dict[str, list[Review]]) -> None:
    [group] = pending.values()
    if any(_version_seen(resume.token, review) != review.version for review in group):
        raise Conflict(f"The pending interrupt has not been sent to this token. {_form(pending)}")


def _version_seen(token: Token, review: Review) -> int | None:
    return review.showings.filter(token=token).values_list("version", flat=True).first()


def _form(pending: dict[str, list[Review]]) -> str:
    form = {"resume": {id: resumes.example(group[0].question) for id, group in pending.items()}}
    return f"Read the thread's state, then send a command like {values.canonical(form)}"


def _decide(resume: Resume, answers: dict[str, Json], *, named: bool) -> Leg:
    pending = threads.by_interrupt(threads.pending(resume.thread_id))
    if unknown := sorted(answers.keys() - pending.keys()):
        raise _not_pending(resume.thread_id, unknown[0])
    run = pending[next(iter(answers))][0].run
    _check_options(run, resume.options)
    for id, answer in answers.items():
        bodies = resumes.decisions([review.open_question for review in pending[id]], answer)
        if isinstance(answer, list) and len(bodies) < pending[id][0].of:
            # Sent twice, an answer for the first open call would land on the next one.
            access.require_deciding(resume.token.person, pending[id][0])
            _require_seen(resume, {id: pending[id]})
        versions = [(r.version > 1 and _version_seen(resume.token, r)) or 1 for r in pending[id]]
        for review, body, version in zip(pending[id], bodies, versions, strict=False):
            person = resume.token.person
            deciding.decide_locked(
                lock_run(run.pk), review.pk, person, body, version, named_interrupt=named
            )
    return legs.after_resume(run, resume.following)


def _not_pending(thread_id: UUID, id: str) -> Conflict:
    closed = Review.objects.filter(run__thread=thread_id).exclude(status=ReviewStatus.PENDING)
    for review in closed.order_by("-created_at"):
        if review.public_id == id:
            return Conflict(f"Interrupt {id} was already {review.outcome_words}.")
    waits = Run.objects.filter(thread=thread_id, status=RunStatus.WAITING).exists()
    advice = "Read the thread's state again." if waits else "Nothing on this thread is waiting."
    return Conflict(f"There is no pending interrupt {id}. {advice}")


def _check_options(run: Run, given: Options) -> None:
    """A decision is about the run as it was started."""
    settings = run.options.settings
    if changed := [k for k, v in given.settings.items() if k not in settings or settings[k] != v]:
        raise Conflict(
            f"A resume cannot change the run's context or config, and this changes {changed[0]!r}. "
            "Send the same ones, or none."
        )
