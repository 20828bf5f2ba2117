"""The stop switch: cancels an agent's runs, or all runs, and holds until it is released."""

from django.db import transaction

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.models import Person, Run, Stop
from interlock.protocol import origins, values
from interlock.protocol.errors import Outdated
from interlock.protocol.states import Owner, RunStatus
from interlock.runs import agents, lifecycle
from interlock.runs.transitions import lock_run

_STOPPABLE = (RunStatus.RUNNING, RunStatus.QUEUED, RunStatus.WAITING)


def engage(*, person: Person, agent: str, reason: str = "") -> Stop:
    """An empty `agent` means all of them. A stop that is on already gains the new reason."""
    _check(person, agent)
    with transaction.atomic():
        stop, is_new = Stop.objects.select_for_update().get_or_create(
            agent=agent, defaults={"actor": person.username, "reason": reason}
        )
        if is_new or _add_reason(stop, person, reason):
            _record("stop.engaged", person, stop, reason)
    enforce()
    return stop


def _add_reason(stop: Stop, person: Person, reason: str) -> bool:
    """Adds a line to the stop's reason, unless this person has said the same before."""
    said = values.storable(reason)
    line = " ".join(f"{person.username} stopped it too. {said}".split())
    is_the_first = stop.actor == person.username and (
        not said.strip() or f"{stop.reason}\n".startswith(f"{said}\n")
    )
    if is_the_first or line in stop.reason.splitlines():
        return False
    stop.reason = f"{stop.reason}\n{line}" if stop.reason else line
    stop.save(update_fields=["reason"])
    return True


def digest_of(stop: Stop) -> str:
    """Of all that its banner shows."""
    return values.digest([str(stop.pk), stop.reason])


@transaction.atomic
def release(*, person: Person, agent: str, shown: str | None = None) -> None:
    """`shown` is the digest of the stop that the person saw."""
    _check(person, agent)
    for stop in Stop.objects.select_for_update():
        if stop.agent == agent:
            if shown not in (None, digest_of(stop)):
                raise Outdated(
                    f"Somebody has stopped {stop.scope} again since your page showed this, so "
                    "nothing was released. Read their reason in the red banner."
                )
            stop.delete()
            _record("stop.released", person, stop, "")


# These cancels follow from a stop, which may be another person's than the caller's.
@origins.through(None)
def enforce() -> None:
    """Workers repeat this, for a run that slipped in or a web process that died half way."""
    for stop in Stop.objects.all():
        covered = Run.objects.filter(agent=stop.agent) if stop.agent else Run.objects.all()
        # Running ones first: they are what does harm.
        for status in _STOPPABLE:
            for run_id in covered.filter(status=status).values_list("pk", flat=True):
                with transaction.atomic():
                    run = lock_run(run_id)
                    if run.status in _STOPPABLE and Stop.objects.filter(pk=stop.pk).exists():
                        reason = f"Stop switch. {stop.reason}".strip()
                        lifecycle.cancel_locked(
                            run, owner=Owner.HUMAN, actor=stop.actor, reason=reason
                        )


def _check(person: Person, agent: str) -> None:
    access.require(access.may_operate(person), "the stop switch needs the operator role")
    if agent:
        agents.get_agent(agent)


def _record(action: str, person: Person, stop: Stop, reason: str) -> None:
    detail: dict[str, object] = {"scope": stop.scope, "reason": reason}
    trail.record(action, owner=Owner.HUMAN, actor=person.username, agent=stop.agent, detail=detail)
    live.everything_changed()
