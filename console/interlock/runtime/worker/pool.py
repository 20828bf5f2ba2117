"""A worker's warm parent, and the slots that it forks."""

import logging
import threading
import time

from interlock.conf.environment import Environment
from interlock.governance.rules import rulebooks
from interlock.protocol.control import Catalogue, Setup
from interlock.runs import workers
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.slot import Slot
from interlock.runtime.worker.warm_parent import WarmParent

logger = logging.getLogger(__name__)

# Long enough to serve a burst from warm executors. One spare is kept for ever.
_IDLE_SECONDS = 30


def _started(setup: Setup, environment: Environment) -> WarmParent:
    parent = WarmParent(setup, environment)
    agents = parent.catalogue.agents
    for warning in parent.catalogue.warnings:
        logger.warning("%s", warning)
    for agent in agents:
        if agent.error:
            logger.warning("The agent %r failed to load: %s", agent.name, agent.error)
    through_outages(workers.publish, agents)
    for warning in through_outages(rulebooks.shortfalls, [agent.rulebook for agent in agents]):
        logger.warning("%s", warning)
    return parent


class Pool:
    def __init__(self, setup: Setup, environment: Environment, size: int) -> None:
        self.size = size
        self.draining = False
        self._setup, self._environment = setup, environment
        self._parent = _started(setup, environment)
        self._idle: list[Slot] = []
        self._busy: set[Slot] = set()
        self._taken = 0
        self._lock = threading.Lock()
        self._forking = threading.Lock()

    @property
    def catalogue(self) -> Catalogue:
        return self._parent.catalogue

    @property
    def free(self) -> int:
        return 0 if self.draining else self.size - self._taken

    @property
    def is_empty(self) -> bool:
        return self._taken == 0

    def busy(self) -> list[Slot]:
        with self._lock:
            return list(self._busy)

    def take(self) -> Slot | None:
        """None when the worker is full or draining. The run stays queued, and is sent again."""
        with self._lock:
            if not self.free:
                return None
            self._taken += 1
            self._discard([slot for slot in self._idle if not self._fit(slot)])
            slot = self._idle.pop() if self._idle else None
        try:
            slot = slot or self.fork()
        finally:
            with self._lock:
                if slot:
                    self._busy.add(slot)
                else:
                    self._taken -= 1
        return slot

    def give_back(self, slot: Slot) -> None:
        with self._lock:
            self._busy.remove(slot)
            self._taken -= 1
            slot.idle_since = time.monotonic()
            if slot.attempt_id is None and self._fit(slot):
                self._idle.append(slot)
            else:
                slot.close()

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
            try:
                return Slot(*self._parent.fork(), self.catalogue)
            except (EOFError, OSError):
                logger.warning("The warm parent died. Importing the agents again.")
                self._parent.close()
                self._parent = _started(self._setup, self._environment)
                return Slot(*self._parent.fork(), self.catalogue)
