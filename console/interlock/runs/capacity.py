"""How many runs of each agent the workers take on, so that one agent cannot take every slot."""

from collections import Counter
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.db import transaction

from interlock.database import prepared
from interlock.models import Agent, Attempt, Run, Worker
from interlock.protocol.control import Catalogue
from interlock.protocol.states import RunStatus
from interlock.protocol.wire import Job
from interlock.runs import agents, attempts, queue

# A worker keeps one in this many of its slots from any one agent, and at least one slot.
_KEPT_ONE_IN = 8
# A smaller worker would lose too much by that.
_FEWEST_TO_KEEP_ANY = 4
# An arbitrary key for Postgres's advisory locks, to go with the hash of an agent's name.
_CLAIMING_LOCK = 7_140_193


class Room(NamedTuple):
    """What one worker has for one agent."""

    agent: str
    slots: int
    max_runs: int | None


def share(slots: int, agents_loaded: int, max_runs: int | None) -> int:
    """The most slots of one worker that one agent may fill. `max_runs` is the agent's own limit."""
    if max_runs:
        return min(max_runs, slots)
    if agents_loaded < 2 or slots < _FEWEST_TO_KEEP_ANY:
        return slots
    return slots - max(1, slots // _KEPT_ONE_IN)


def claim(
    run_id: UUID, agent: str, max_runs: int | None, *, worker: str, catalogue: Catalogue
) -> tuple[Attempt, Job] | None:
    """As `attempts.claim`, and None also while the agent has its `max_runs` going."""
    if max_runs is None:
        return attempts.claim(run_id, worker=worker, catalogue=catalogue)
    with transaction.atomic():
        # Two workers must not both count the last place as free.
        lock = "SELECT FROM pg_advisory_xact_lock(%s::integer, hashtext(%s))"
        prepared.later(lock, [_CLAIMING_LOCK, agent])
        if _going(agent) >= max_runs:
            return None
        return attempts.claim(run_id, worker=worker, catalogue=catalogue)


def next_runs(room: list[Room], most: int, older_than: timedelta) -> list[tuple[UUID, str]]:
    """The queued runs to start next, each with its agent.

    The agent that has the fewest runs going comes first, and within an agent the oldest run.
    """
    queued = Run.objects.filter(status=RunStatus.QUEUED).values_list("agent", flat=True)
    names = set(queued.distinct()) if most else set()
    waiting = [each for each in room if each.slots and each.agent in names]
    due = queue.due(older_than).exclude(pk__in=queue.unclaimable.resting())
    ranked = []
    for agent, slots, max_runs in waiting:
        going = _going(agent) if max_runs or len(waiting) > 1 else 0
        allowed = max(0, max_runs - going) if max_runs else slots
        oldest = due.filter(agent=agent).values_list("created_at", "pk")[: min(slots, allowed)]
        for place, (created_at, run_id) in enumerate(oldest, going):
            ranked.append((place, created_at, run_id, agent))
    return [(run_id, agent) for _, _, run_id, agent in sorted(ranked)[:most]]


def can_go_elsewhere(run_id: UUID, worker: str) -> bool:
    """Whether the run may start, and another worker than this one has room for it."""
    agent = queue.claimable().filter(pk=run_id).values_list("agent", flat=True).first()
    if agent is None:
        return False
    others = list(agents.workers_for(agent).exclude(name=worker))
    return bool(others) and not _obstacle(agent, others)


def why_waiting(agent: str) -> str:
    """For the page of a queued run. Empty if a worker has room for it."""
    workers = list(agents.workers_for(agent))
    if not workers:
        return "No worker can run this agent now. It starts when one can."
    obstacle = _obstacle(agent, workers)
    return obstacle and f"{obstacle} This run starts when its turn comes."


def _obstacle(agent: str, workers: list[Worker]) -> str:
    """Why none of these workers can take a run of the agent. Empty if one can."""
    max_runs = Agent.objects.filter(name=agent).values_list("max_runs", flat=True).first()
    if max_runs and _going(agent) >= max_runs:
        runs = "1 run" if max_runs == 1 else f"{max_runs:,} runs"
        return f"{agent} may have {runs} going at once (max_runs in interlock.toml)."
    held = Counter(Attempt.objects.filter(ended_at=None).values_list("worker", "run__agent"))
    taken = Counter(worker for worker, _ in held.elements())
    not_full = [each for each in workers if taken[each.name] < each.slots]
    for each in not_full:
        loaded = len(each.agents) - len(each.failed)
        if held[each.name, agent] < share(each.slots, loaded, max_runs):
            return ""
    if not_full:
        return f"{agent} has filled its share of the workers. The rest is kept for other agents."
    return "Every worker is full."


def _going(agent: str) -> int:
    return Attempt.objects.filter(ended_at=None, run__agent=agent).count()
