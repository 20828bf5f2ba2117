"""What a rewind would do, and whether an effect can be compensated."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Left

from interlock.accounts import access
from interlock.governance.rules import versions
from interlock.models import Agent, Effect, Message, Person, Review, Run
from interlock.protocol import values
from interlock.protocol.errors import Conflict, Invalid, NotFound
from interlock.protocol.states import ENDED, EffectKind, EffectStatus, ReviewStatus
from interlock.runs import long_texts

# One more than a notice shows, so that it can mark a cut.
_ERROR_CHARACTERS = 301


@dataclass(frozen=True)
class Forgotten:
    """`runs` has the moment from which each run is rewound. `effects` are *not* undone."""

    messages: QuerySet[Message]
    message_count: int
    runs: dict[UUID, datetime]
    effects: list[Effect]

    @property
    def digest(self) -> str:
        """Of all that the confirmation shows."""
        effects = [[str(effect.pk), effect.status] for effect in self.effects]
        return values.digest([self.message_count, sorted(map(str, self.runs)), effects])


@dataclass(frozen=True)
class RewindPlan(Forgotten):
    message: Message


def list_messages(
    person: Person, *, thread: UUID | None = None, run: UUID | None = None
) -> QuerySet[Message]:
    wanted = {k: v for k, v in {"thread": thread, "run": run}.items() if v}
    return Message.objects.filter(access.readable(person, "run__"), **wanted)


def get_message(person: Person, message_id: UUID) -> Message:
    access.require(access.may_operate(person), "rewinding needs the operator role")
    found = Message.objects.filter(pk=message_id).select_related("run")
    message = long_texts.with_previews(found).first()
    if message is None:
        raise NotFound(f"There is no message {message_id}.")
    return message


def plan_rewind(person: Person, message_id: UUID) -> RewindPlan:
    message = get_message(person, message_id)
    run, thread = message.run, message.thread
    if not message.active:
        raise Conflict("This message has already been rewound.")
    if not message.can_be_rewound:
        raise Invalid("Choose a message of the user or of the agent, outside any subagent.")
    require_idle(thread.pk)
    is_input = not run.messages.filter(step_at__lt=message.step_at).exists()
    since = run.created_at if is_input else message.step_at
    return RewindPlan(message=message, **vars(forgotten(run, since)))


def require_idle(thread_id: UUID) -> None:
    if busy := unfinished(thread_id).first():
        raise Conflict(f"Only an idle thread can be rewound, and run {busy.pk} is {busy.status}.")


def forgotten(run: Run, since: datetime) -> Forgotten:
    """By a rewind to this moment of this run."""
    thread = run.thread
    later = thread.runs.filter(created_at__gt=run.created_at, compensates=None)
    runs = {run.pk: since} | dict(later.values_list("pk", "created_at"))
    after = Q(run__in=later) | Q(run=run, created_at__gte=since)
    messages = thread.messages.filter(after, active=True)
    effects = lasting_effects(thread.pk).filter(after).order_by("created_at")
    return Forgotten(messages, messages.count(), runs, list(effects))


def lasting_effects(thread_id: UUID) -> QuerySet[Effect]:
    """Those that have changed something, or may have, and that nobody has undone."""
    effects = Effect.objects.filter(thread=thread_id, container=False, compensated=False)
    return effects.exclude(status=EffectStatus.FAILED).exclude(kind=EffectKind.READ_ONLY)


def unfinished(thread_id: UUID) -> QuerySet[Run]:
    return Run.objects.filter(thread=thread_id).exclude(status__in=ENDED)


def compensable(run: Run) -> QuerySet[Effect]:
    """The run's effects that have succeeded, and whose tools declare how to undo them."""
    if run.is_outside:
        return Effect.objects.none()
    tools = Agent.objects.filter(name=run.agent).values_list("compensable", flat=True).first()
    succeeded = run.effects.filter(status=EffectStatus.SUCCEEDED)
    policy = versions.of_agent(run.agent).policy
    used = succeeded.values_list("tool", flat=True).distinct() if policy.handlers else []
    by_policy = [name for name in used if "compensate" in policy.for_tool(name)]
    return succeeded.filter(tool__in=[*(tools or []), *by_policy])


def why_not_compensable(effect: Effect) -> str:
    if effect.run.is_outside:
        return "This call was made by an agent that runs elsewhere, so Interlock cannot undo it."
    if effect.status != EffectStatus.SUCCEEDED:
        return f"Only an effect that succeeded can be compensated. This one is {effect.status}."
    if effect.compensated:
        return "This effect has already been compensated."
    if effect.thread.pruned_at:
        return f"This thread was {effect.thread.fate}, so its calls can no longer be compensated."
    if not compensable(effect.run).filter(pk=effect.pk).exists():
        return f"{effect.tool} does not declare a compensate function."
    tried = effect.compensation_runs
    if under_way := tried.exclude(status__in=ENDED).first():
        return f"{under_way.requester_name} is already compensating this effect."
    if Review.objects.filter(run__compensates=effect, status=ReviewStatus.PENDING).exists():
        return "The outcome of an earlier compensation is unknown. Settle that first."
    return ""


def compensations(effect: Effect) -> list[Run]:
    """The runs that have tried to undo it."""
    return list(effect.compensation_runs.defer("input", "output", "trace").order_by("created_at"))


def open_tries(run: Run, most: int) -> list[Run]:
    """For each of its effects that somebody has tried to undo without success, the latest try.

    Each has the effect's `tool` and `args`, and the `error_start`.
    """
    tries = Run.objects.filter(compensates__run=run, compensates__compensated=False)
    latest = tries.order_by("compensates", "-created_at").distinct("compensates").values("pk")
    found = Run.objects.filter(pk__in=latest).only("status", "requester_name")
    described = found.annotate(
        tool=F("compensates__tool"),
        args=F("compensates__args"),
        error_start=Left("error", _ERROR_CHARACTERS),
    )
    return [*reversed(described.order_by("-created_at")[:most])]


def digest_of_compensations(tries: list[Run]) -> str:
    return values.digest([str(run.pk) for run in tries])


def get_effect(person: Person, effect_id: UUID) -> Effect:
    access.require(access.may_operate(person), "compensating needs the operator role")
    effect = Effect.objects.filter(pk=effect_id).select_related("run").first()
    if effect is None:
        raise NotFound(f"There is no effect {effect_id}.")
    return effect
