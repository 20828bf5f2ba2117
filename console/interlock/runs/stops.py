"""The stop switch: cancels an agent's runs, or all runs, and holds until it is released."""

from uuid import UUID

from django.db import transaction
from django.db.models import Exists

from interlock import live
from interlock.accounts import access
from interlock.audit import trail
from interlock.models import Person, Run, Stop
from interlock.models.workers import PendingCancel
from interlock.protocol import origins, values
from interlock.protocol.errors import Outdated
from interlock.protocol.states import Owner
from interlock.runs import agents, pending_cancels
from interlock.runs.lifecycle import CANCELLABLE


def engage(*, person: Person, agent: str, reason: str = "") -> Stop:
    """An empty `agent` means all of them. A stop that is on already gains the new reason.

    It holds for every run once this returns, though most may be cancelled in the background.
    """
    _check(person, agent)
    with transaction.atomic():
        stop, is_new = Stop.objects.select_for_update().get_or_create(
            agent=agent, defaults={"actor": person.username, "reason": reason}
        )
        has_news = is_new or _add_reason(stop, person, reason)
        if run_ids := _cancel_runs_of(stop):
            stop.runs += len(run_ids)
            stop.save(update_fields=["runs"])
        if has_news:
            _record("stop.engaged", person, stop, reason)
    pending_cancels.begin(run_ids)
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


def enforce() -> None:
    """Workers repeat this, for a run that slipped in or a web process that died half way."""
    for stop in Stop.objects.all():
        _cancel_runs_of(stop)
    pending_cancels.carry_out_batch()


# These cancels follow from a stop, whose own entry says how it came.
@origins.through(None)
def _cancel_runs_of(stop: Stop) -> list[UUID]:
    """Notes the cancel of each run that the stop covers, and returns those that had none."""
    covered = Run.objects.filter(agent=stop.agent) if stop.agent else Run.objects.all()
    # In one statement with the stop, so that a run which starts after a release is not among them.
    going = covered.filter(Exists(Stop.objects.filter(pk=stop.pk)), status__in=CANCELLABLE)
    unnoted = going.exclude(pk__in=PendingCancel.objects.values("run_id"))
    if run_ids := list(unnoted.values_list("pk", flat=True)):
        reason = f"Stop switch. {stop.reason}".strip()
        pending_cancels.note(run_ids, actor=stop.actor, reason=reason)
    return run_ids


def _check(person: Person, agent: str) -> None:
    access.require(access.may_operate(person), "the stop switch needs the operator role")
    if agent:
        agents.get_agent(agent)


def _record(action: str, person: Person, stop: Stop, reason: str) -> None:
    detail: dict[str, object] = {"scope": stop.scope, "reason": reason}
    trail.record(action, owner=Owner.HUMAN, actor=person.username, agent=stop.agent, detail=detail)
    live.everything_changed()
