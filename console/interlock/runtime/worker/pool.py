"""A worker's warm parent, and the slots that it forks."""

import logging
import os
import socket
import subprocess
import sys
import threading
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from interlock.conf import variables
from interlock.governance.rules import rulebooks
from interlock.protocol.control import Catalogue, Setup
from interlock.protocol.errors import SetupError
from interlock.runs import workers
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.slot import Slot

logger = logging.getLogger(__name__)

# Long enough to serve a burst from warm executors. One spare is kept for ever.
_IDLE_SECONDS = 30
# Tools run commands and print environments. The console's own secrets stay out of those.
_WITHHELD = (
    "DJANGO_SETTINGS_MODULE",
    "INTERLOCK_DATABASE_URL",
    "INTERLOCK_REDIS_URL",
    "INTERLOCK_SECRET_KEY",
    "INTERLOCK_TOKEN",
    "INTERLOCK_EMAIL_",
    "INTERLOCK_NOTIFY_",
    "INTERLOCK_OIDC_",
)


class WarmParent:
    def __init__(self, setup: Setup) -> None:
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)
        }
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-uPm",
                    "interlock.runtime.processes.parent",
                    str(theirs.fileno()),
                ],
                env={**environment, "INTERLOCK_DATA_DIR": str(variables.data_dir())},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        with Connection(os.dup(self._socket.fileno())) as talk:
            try:
                talk.send(setup)
                answer: Catalogue | SetupError = talk.recv()
            except (EOFError, OSError):
                raise SetupError(
                    f"Importing the agents of {setup.config_path} ended the process with status "
                    f"{self._process.wait()}. Import each in Python to find out which."
                ) from None
        if isinstance(answer, SetupError):
            raise answer
        self.catalogue = answer
        for warning in answer.warnings:
            logger.warning("%s", warning)
        for agent in self.catalogue.agents:
            if agent.error:
                logger.warning("The agent %r failed to load: %s", agent.name, agent.error)
        through_outages(workers.publish, self.catalogue.agents)
        for warning in through_outages(
            rulebooks.shortfalls, [each.rulebook for each in answer.agents]
        ):
            logger.warning("%s", warning)

    def fork(self) -> Slot:
        (warden, far_warden), (executor, far_executor) = Pipe(), Pipe()
        with far_warden, far_executor:
            socket.send_fds(self._socket, [b"+"], [far_warden.fileno(), far_executor.fileno()])
        return Slot(warden, executor, self.catalogue)

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()


class Pool:
    def __init__(self, setup: Setup, size: int) -> None:
        self.size = size
        self.draining = False
        self._setup = setup
        self._parent = WarmParent(setup)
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
            slot = slot or self._fork()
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

    def _fork(self) -> Slot:
        with self._forking:
            try:
                return self._parent.fork()
            except (EOFError, OSError):
                logger.warning("The warm parent died. Importing the agents again.")
                self._parent.close()
                self._parent = WarmParent(self._setup)
                return self._parent.fork()
