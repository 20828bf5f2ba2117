"""A worker's warm parent, and the slots that it forks."""

import logging
import math
import threading
import time
from collections import Counter
from uuid import UUID

from interlock.conf.environment import Environment
from interlock.governance.rules import versions
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue, Setup
from interlock.runs import capacity, workers
from interlock.runtime.worker.database import RUNS, STEPS, STOPS, STUCK_SECONDS, through_outages
from interlock.runtime.worker.slot import Slot
from interlock.runtime.worker.warm_parent import WarmParent

logger = logging.getLogger(__name__)

# Long enough to serve a burst from warm executors. One spare is kept for ever.
_IDLE_SECONDS = 30
# Without heartbeats, the warden would soon stop a run that was taken.
_UNHEARD_SECONDS = 5


def _started(setup: Setup, environment: Environment) -> WarmParent:
    parent = WarmParent(setup, environment)
    agents = parent.catalogue.agents
    for warning in parent.catalogue.warnings:
        logger.warning("%s", warning)
    for agent in agents:
        if agent.error:
            logger.warning("The agent %r failed to load: %s", agent.name, agent.error)
    through_outages(workers.publish, agents)
    return parent


class Pool:
    def __init__(self, setup: Setup, environment: Environment, size: int) -> None:
        self.size = size
        self.draining = False
        self._setup, self._environment = setup, environment
        self._parent = _started(setup, environment)
        # By agent. `LivePolicy` keeps them about a second behind the database.
        self.policies: dict[str, versions.Parsed] = {}
        self._idle: list[Slot] = []
        # Each with its agent.
        self._busy: dict[Slot, str] = {}
        # By agent, with the slots that are still being forked.
        self._taken: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._forking = threading.Lock()
        self._forking_since = math.inf
        self._has_fork_failed = False
        self.heartbeat_at = time.monotonic()

    @property
    def catalogue(self) -> Catalogue:
        return self._parent.catalogue

    @property
    def agents(self) -> list[AgentInfo]:
        """Those that have loaded."""
        return [agent for agent in self.catalogue.agents if not agent.error]

    @property
    def stall(self) -> str:
        """Why a run that it took now would get nowhere. Empty if there is no such reason."""
        if self._has_fork_failed or time.monotonic() - self._forking_since > STUCK_SECONDS:
            return "it cannot start an executor"
        if any(lane.is_stuck for lane in (STEPS, RUNS, STOPS)):
            return f"none of its runs' writes has got through for {STUCK_SECONDS} s"
        return ""

    @property
    def free(self) -> int:
        is_unheard = time.monotonic() - self.heartbeat_at > _UNHEARD_SECONDS
        if self.draining or is_unheard or self.stall:
            return 0
        with self._lock:
            return self.size - self._taken.total()

    @property
    def is_empty(self) -> bool:
        with self._lock:
            return self._taken.total() == 0

    def policy_of(self, agent: str) -> versions.Parsed:
        return self.policies.get(agent, versions.NONE)

    def max_runs_of(self, agent: str) -> int | None:
        return self.policy_of(agent).policy.max_runs_of(agent)

    def room_for(self, agent: str) -> int:
        share = capacity.share(self.size, len(self.agents), self.max_runs_of(agent))
        with self._lock:
            return max(0, min(self.free, share - self._taken[agent]))

    def busy(self) -> list[Slot]:
        with self._lock:
            return list(self._busy)

    def attempts(self) -> dict[UUID, Slot]:
        return {attempt_id: slot for slot in self.busy() if (attempt_id := slot.attempt_id)}

    def take(self, agent: str) -> Slot | None:
        """None if the worker has no room for a run of this agent."""
        with self._lock:
            if not self.room_for(agent):
                return None
            self._taken[agent] += 1
            self._discard([slot for slot in self._idle if not self._fit(slot)])
            slot = self._idle.pop() if self._idle else None
        try:
            slot = slot or self.fork()
        finally:
            with self._lock:
                if slot:
                    self._busy[slot] = agent
                else:
                    self._taken[agent] -= 1
        return slot

    def give_back(self, slot: Slot) -> None:
        with self._lock:
            self._taken[self._busy.pop(slot)] -= 1
            slot.idle_since = time.monotonic()
            if self._fit(slot):
                self._idle.append(slot)
            else:
                slot.close()

    def mend(self) -> None:
        """After a fork has failed no run is taken, so nothing else would try another."""
        if self._has_fork_failed:
            self.fork().close()

    def trim(self) -> None:
        with self._lock:
            old = time.monotonic() - _IDLE_SECONDS
            self._discard([slot for slot in self._idle[:-1] if slot.idle_since < old])

    def _fit(self, slot: Slot) -> bool:
        return slot.reusable and slot.catalogue is self.catalogue

    def _discard(self, slots: list[Slot]) -> None:
        for slot in slots:
            self._idle.remove(slot)
            slot.close()

    def fork(self) -> Slot:
        """A slot that the pool does not count or keep."""
        with self._forking:
            self._forking_since = time.monotonic()
            try:
                slot = self._fork()
            except Exception:
                self._has_fork_failed = True
                raise
            finally:
                self._forking_since = math.inf
            self._has_fork_failed = False
            return slot

    def _fork(self) -> Slot:
        try:
            return Slot(*self._parent.fork(), self.catalogue)
        except (EOFError, OSError) as error:
            how = "does not answer" if isinstance(error, TimeoutError) else "died"
            logger.warning("The warm parent %s. Importing the agents again.", how)
            self._parent.close()
            self._parent = _started(self._setup, self._environment)
            return Slot(*self._parent.fork(), self.catalogue)
